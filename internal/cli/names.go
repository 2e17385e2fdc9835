package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"flux-sharder/internal/config"
	"flux-sharder/internal/kinds"
	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// controllerName is a shard or a main controller. The key of a main controller is "".
type controllerName struct {
	kind kinds.Kind
	key  string
}

// objectName is an object of some kind.
type objectName struct {
	kind kinds.Kind
	id   object.ID
}

// kindNamed returns the kind that has this name for kubectl.
func (a *app) kindNamed(name string) (kinds.Kind, bool) {
	for _, k := range a.kinds {
		if strings.EqualFold(name, k.Say.Short) || strings.EqualFold(name, k.Say.Kind) || strings.EqualFold(name, k.Say.Resource) {
			return k, true
		}
	}
	return kinds.Kind{}, false
}

// cutKindPrefix splits KIND/REST, in which the kind may be followed by its API group.
// If the text begins with no kind, it returns the bare kind and the whole text.
func (a *app) cutKindPrefix(text string) (kinds.Kind, string) {
	prefix, rest, hasPrefix := strings.Cut(text, "/")
	name, _, _ := strings.Cut(prefix, ".")
	kind, known := a.kindNamed(name)
	if !hasPrefix || !known {
		return a.bareKind, text
	}
	return kind, rest
}

func (a *app) parseObject(text string) (objectName, error) {
	kind, rest := a.cutKindPrefix(text)
	// A name of two parts is kubectl's TYPE/NAME only beside -n, as a namespace may well be called hr.
	if strings.Count(text, "/") == 1 && a.flags.namespace() == "" {
		kind = a.bareKind
		rest = text
	}
	namespace, name, qualified := strings.Cut(rest, "/")
	if !qualified {
		name = rest
		namespace, _, _ = a.flags.kubeconfig().Namespace() // A broken kubeconfig is reported on connecting.
	}
	if name == "" || qualified && namespace == "" || strings.Contains(name, "/") {
		return objectName{}, usagef("%q does not name a release: write NAMESPACE/NAME, or kustomization/NAMESPACE/NAME", text)
	}
	return objectName{kind: kind, id: object.ID{Namespace: namespace, Name: name}}, nil
}

// splitShard takes a Deployment's name, KIND/KEY, or a key of the bare kind. It does not check the key.
func (a *app) splitShard(text string) controllerName {
	for _, kind := range a.kinds {
		if key, ok := strings.CutPrefix(text, kind.ShardName("")); ok {
			return controllerName{kind: kind, key: key}
		}
	}
	kind, key := a.cutKindPrefix(text)
	return controllerName{kind: kind, key: key}
}

// parseShard takes the name of a shard whose key could be one of ours.
func (a *app) parseShard(text string) (controllerName, error) {
	shard := a.splitShard(text)
	if !object.PoolOf(shard.key).Has(shard.key) {
		return controllerName{}, usagef("%q is not a shard: name one as flux-sharder status does, such as shard2, "+
			"or by its Deployment, such as kustomize-controller-shard1", text)
	}
	return shard, nil
}

// parseController takes a shard with any key, and also main or the name of a main controller.
func (a *app) parseController(text string) (controllerName, error) {
	for _, kind := range a.kinds {
		if kind.Say.Program == text {
			return controllerName{kind: kind}, nil
		}
	}
	shard := a.splitShard(text)
	switch {
	case shard.key == object.Where(""):
		return controllerName{kind: shard.kind}, nil
	case shard.key != "" && len(validation.IsValidLabelValue(shard.key)) == 0:
		return shard, nil
	default:
		return a.parseShard(text)
	}
}

// completeFirst completes a command's only argument with the names that list returns.
func completeFirst(list func(ctx context.Context, prefix string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		// A cluster that does not answer must not hang the shell.
		ctx, cancel := context.WithTimeout(cmd.Context(), timing.QuickRequest)
		defer cancel()
		return list(ctx, prefix), cobra.ShellCompDirectiveNoFileComp
	}
}

func (a *app) completeShard(flags *config.Flags) cobra.CompletionFunc {
	return completeFirst(func(ctx context.Context, _ string) []string { return a.shardNames(ctx, flags) })
}

// shardNames returns the shards in the cluster, or none if it cannot be read.
func (a *app) shardNames(ctx context.Context, flags *config.Flags) []string {
	client, err := a.locate(ctx, flags, a.flags.namespace())
	if err != nil {
		return nil
	}
	deployments, _, _ := client.Install(ctx)
	var names []string
	for _, d := range deployments {
		if shard, err := a.parseShard(d.Name); err == nil && d.Name != shard.key {
			names = append(names, shard.kind.Say.Shard(shard.key))
		}
	}
	return names
}

// objectNames returns the objects whose names begin with prefix, or none if the cluster cannot be read.
func (a *app) objectNames(ctx context.Context, prefix string) []string {
	kind, rest := a.cutKindPrefix(prefix)
	typedKind := strings.TrimSuffix(prefix, rest)
	client, err := a.connect()
	if err != nil {
		return nil
	}
	client, err = client.For(kind)
	if err != nil {
		return nil
	}
	namespace := a.flags.namespace()
	var names []string
	_, _ = client.ListObjects(ctx, metav1.ListOptions{ResourceVersion: "0"}, func(o *object.Object) {
		switch {
		case namespace == "" && strings.HasPrefix(o.String(), rest):
			names = append(names, typedKind+o.String())
		case namespace == o.Namespace && strings.HasPrefix(o.Name, rest):
			names = append(names, typedKind+o.Name)
		}
	})
	slices.Sort(names)
	return names
}
