package manifest

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/object"
)

// Shards returns the Service, if one is needed, and a Deployment for each key, for someone
// else to own. They have none of the marks by which an operator knows its
// objects, and nothing that an API server fills in by itself, so that a manifest
// and a dump of it give the same.
func Shards(t *clone.Template, keys []string) ([]map[string]any, error) {
	var typed []any
	if t.Service != nil {
		typed = append(typed, t.Service)
	}
	for _, key := range keys {
		typed = append(typed, t.Deployment(key))
	}
	objects := make([]map[string]any, len(typed))
	for i := range typed {
		object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed[i])
		if err != nil {
			return nil, fmt.Errorf("encoding a shard: %w", err)
		}
		delete(object, "status")
		clean("", object)
		objects[i] = object
	}
	return objects, nil
}

var (
	nothing = map[string]any{}
	// defaults holds what the API server fills in, by the key of a field's parent and then by its own.
	defaults = map[string]map[string]any{
		"metadata": {"labels": nothing, "annotations": nothing},
		"spec": {
			"revisionHistoryLimit": int64(10), "progressDeadlineSeconds": int64(600), "sessionAffinity": "None",
			"dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
			"securityContext": nothing, "terminationGracePeriodSeconds": int64(30),
		},
		"containers": containerDefaults, "initContainers": containerDefaults,
		"livenessProbe": probeDefaults, "readinessProbe": probeDefaults, "startupProbe": probeDefaults,
		"secret": modeDefault, "configMap": modeDefault, "projected": modeDefault, "downwardAPI": modeDefault,
		"ports":               {"protocol": "TCP"},
		"httpGet":             {"scheme": "HTTP", "path": "/"},
		"grpc":                {"service": ""},
		"fieldRef":            {"apiVersion": "v1"},
		"resourceFieldRef":    {"divisor": "0"},
		"hostPath":            {"type": ""},
		"serviceAccountToken": {"expirationSeconds": int64(3600)},
	}
	containerDefaults = map[string]any{
		"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "resources": nothing,
	}
	probeDefaults = map[string]any{
		"timeoutSeconds": int64(1), "periodSeconds": int64(10), "successThreshold": int64(1), "failureThreshold": int64(3),
	}
	modeDefault = map[string]any{"defaultMode": int64(0o644)}
)

// clean removes the defaults and the operator's marks from the value of a key, at every depth.
func clean(key string, value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			clean(key, item)
		}
	case map[string]any:
		for name, child := range value {
			clean(name, child)
		}
		maps.DeleteFunc(value, func(name string, child any) bool {
			return child == nil || reflect.DeepEqual(child, defaults[key][name]) || isOurMark(key, name)
		})
		dropDerived(key, value)
	}
}

func isOurMark(parent, name string) bool {
	switch parent {
	case "labels":
		return name == clone.ManagedByLabel
	case "annotations":
		return strings.HasPrefix(name, object.Manager+"/") || name == "kustomize.toolkit.fluxcd.io/prune"
	default:
		return false
	}
}

// dropDerived removes the defaults that follow from another field.
func dropDerived(key string, object map[string]any) {
	if account, ok := object["serviceAccount"]; ok && key == "spec" {
		delete(object, "serviceAccount")
		if object["serviceAccountName"] == nil {
			object["serviceAccountName"] = account
		}
	}
	if image, ok := object["image"].(string); ok && object["imagePullPolicy"] == pullPolicy(image) {
		delete(object, "imagePullPolicy")
	}
}

func pullPolicy(image string) string {
	name, _, pinned := strings.Cut(image, "@")
	_, tag, tagged := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")
	if tag == "latest" || !tagged && !pinned {
		return "Always"
	}
	return "IfNotPresent"
}

// WriteYAML writes a document for each object.
func WriteYAML(out io.Writer, objects []map[string]any) error {
	for _, object := range objects {
		text, err := yaml.Marshal(object)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "---\n%s", text); err != nil {
			return err
		}
	}
	return nil
}

// WriteJSON writes the objects as one List.
func WriteJSON(out io.Writer, objects []map[string]any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(map[string]any{"apiVersion": "v1", "kind": "List", "items": objects})
}
