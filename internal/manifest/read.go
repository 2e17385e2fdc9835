// Package manifest reads a Flux install from files as people have them, and
// writes shards as manifests that are fit to commit.
package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"flux-sharder/internal/clone"
)

// These are the limits of one file.
const (
	MaxBytes = 8 << 20
	MaxDepth = 100
	// MaxAliasBytes bounds what expanding its YAML aliases adds.
	MaxAliasBytes = 1 << 20
)

// Install is the objects that cloning looks at. Its zero value is ready to Read into.
type Install struct {
	Deployments []appsv1.Deployment
	Services    []corev1.Service
	Policies    clone.Policies
	// Warnings name the fields that were passed over, as misspelt or too new.
	Warnings []string

	// seen has the objects that were read, by kind, namespace and name.
	seen map[string]placedObject
}

// placedObject is an object, and the file and document that it is in.
type placedObject struct {
	where  string
	object any
}

// Read adds the objects of one file, which is YAML or JSON and has any number of
// documents and lists. Kinds that cannot be policies are passed over. An error starts with name,
// and gives the line or the document where there is one.
func (in *Install) Read(name string, file io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if len(data) > MaxBytes {
		return fmt.Errorf("%s: it is larger than %d MiB: give only the Deployments, Services and policies of Flux",
			name, MaxBytes>>20)
	}
	documents, err := parse(data, yamlCheck{})
	if errors.Is(err, errKeepOne) {
		return fmt.Errorf("%s: %w, or put --- between two objects", name, err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	for i, document := range documents {
		where := fmt.Sprintf("%s, document %d", name, i+1)
		if err := in.add(where, document, metav1.TypeMeta{}); err != nil {
			return fmt.Errorf("%s: %w", where, err)
		}
	}
	return nil
}

// add takes an object or a list of them. The items of a typed list have the implied type.
func (in *Install) add(where string, value any, implied metav1.TypeMeta) error {
	switch value := value.(type) {
	case nil:
		return nil
	case map[string]any:
		return in.addObject(where, value, implied)
	case []any:
		for _, item := range value {
			if err := in.add(where, item, implied); err != nil {
				return err
			}
		}
		return nil
	default:
		return fmt.Errorf("%s is not a Kubernetes object: give manifests, such as the output of kubectl get -o yaml",
			describe(value))
	}
}

func (in *Install) addObject(where string, fields map[string]any, implied metav1.TypeMeta) error {
	if len(fields) == 0 {
		return nil
	}
	objectType, err := typeOf(fields, implied)
	if err != nil {
		return err
	}
	items, hasItems := fields["items"]
	if kind, isList := strings.CutSuffix(objectType.Kind, "List"); isList && hasItems {
		return in.add(where, items, metav1.TypeMeta{APIVersion: objectType.APIVersion, Kind: kind})
	}
	switch objectType.APIVersion + " " + objectType.Kind {
	case "apps/v1 Deployment":
		return collect(in, &in.Deployments, where, objectType.Kind, fields)
	case "v1 Service":
		return collect(in, &in.Services, where, objectType.Kind, fields)
	case "networking.k8s.io/v1 NetworkPolicy":
		return collect(in, &in.Policies.Network, where, objectType.Kind, fields)
	}
	if err := checkSpelling(objectType); err != nil {
		return err
	}
	if clone.MaySelectPods(objectType.GroupVersionKind().GroupKind()) {
		fields["apiVersion"] = objectType.APIVersion
		fields["kind"] = objectType.Kind
		in.Policies.Other = append(in.Policies.Other, fields)
	}
	return nil
}

func typeOf(fields map[string]any, implied metav1.TypeMeta) (metav1.TypeMeta, error) {
	apiVersion, _ := fields["apiVersion"].(string)
	kind, _ := fields["kind"].(string)
	objectType := metav1.TypeMeta{APIVersion: cmp.Or(apiVersion, implied.APIVersion), Kind: cmp.Or(kind, implied.Kind)}
	if objectType.APIVersion == "" || objectType.Kind == "" {
		keys := slices.Sorted(maps.Keys(fields))
		return objectType, fmt.Errorf("this is not a Kubernetes object, as it lacks apiVersion or kind (its keys are %.80q)",
			strings.Join(keys, ", "))
	}
	return objectType, nil
}

var (
	versionPattern = regexp.MustCompile(`^([a-z0-9.-]+/)?[a-z][a-z0-9]*$`)
	kindPattern    = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*$`)
)

// checkSpelling refuses a type that no API has. Passing over a misspelt Service would change the shards without a word.
func checkSpelling(t metav1.TypeMeta) error {
	wrongCase := slices.ContainsFunc([]string{"Deployment", "Service", "NetworkPolicy"}, func(kind string) bool {
		return kind != t.Kind && strings.EqualFold(kind, t.Kind)
	})
	if !wrongCase && versionPattern.MatchString(t.APIVersion) && kindPattern.MatchString(t.Kind) {
		return nil
	}
	return fmt.Errorf("apiVersion %+.40q with kind %+.40q is misspelt: write them as in apps/v1 and Deployment",
		t.APIVersion, t.Kind)
}

// collect decodes an object into a list. An object that is given twice must be the same both times.
func collect[T any](in *Install, list *[]T, where, kind string, fields map[string]any) error {
	// Cloning reads no status, and a newer cluster's may have fields that T lacks.
	delete(fields, "status")
	meta := unstructured.Unstructured{Object: fields}
	id := kind + " " + strings.TrimPrefix(meta.GetNamespace()+"/"+meta.GetName(), "/")
	object, unknown, err := decode[T](fields, id)
	if err != nil {
		return err
	}
	if first, twice := in.seen[id]; twice {
		if equality.Semantic.DeepEqual(first.object, object) {
			return nil
		}
		return fmt.Errorf("%s differs from the one in %s: keep one, or if one is a patch, give the output of kustomize build",
			id, first.where)
	}
	if in.seen == nil {
		in.seen = map[string]placedObject{}
	}
	in.seen[id] = placedObject{where: where, object: object}
	*list = append(*list, *object)
	for _, field := range unknown {
		in.Warnings = append(in.Warnings, fmt.Sprintf("%s: %s has the %v, which is passed over", where, id, field))
	}
	return nil
}
