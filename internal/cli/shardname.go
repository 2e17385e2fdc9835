package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"flux-sharder/internal/kinds"
	"flux-sharder/internal/object"
)

// cutShard returns the key in a shard's name, and the index of its kind. It takes a Deployment's name, KIND/KEY, or a key of the first kind.
func (a *app) cutShard(text string) (kind int, key string) {
	if key = text; strings.Contains(text, "/") {
		kind, key = a.cutKind(text + "/")
		key = strings.TrimSuffix(key, "/")
	}
	for i, k := range a.kinds {
		if rest, named := strings.CutPrefix(text, k.ShardName("")); named {
			kind, key = i, rest
		}
	}
	return kind, key
}

// parseShard is cutShard for a key that could be one of ours.
func (a *app) parseShard(text string) (kind int, key string, _ error) {
	if kind, key = a.cutShard(text); !object.PoolOf(key).Has(key) {
		return 0, "", usagef("%q is not a shard: name one as flux-sharder status does, such as shard2, or by its Deployment, such as kustomize-controller-shard1", text)
	}
	return kind, key, nil
}

// parseController takes any key, and also main or a controller's name, for which it returns "".
func (a *app) parseController(text string) (kind int, key string, _ error) {
	if i := slices.IndexFunc(a.kinds, func(k kinds.Kind) bool { return k.Say.Program == text }); i >= 0 {
		return i, "", nil
	}
	switch kind, key = a.cutShard(text); {
	case key == object.Where(""):
		return kind, "", nil
	case key != "" && len(validation.IsValidLabelValue(key)) == 0:
		return kind, key, nil
	default:
		return a.parseShard(text)
	}
}

func (a *app) completeShard(flags *settingsFlags) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		var names []string
		ctx, cancel := context.WithTimeout(cmd.Context(), completionWait)
		defer cancel()
		if c, err := a.locate(ctx, flags, *a.flags.Namespace); err == nil && len(args) == 0 {
			deployments, _, _ := c.Install(ctx)
			for _, d := range deployments {
				if kind, key, err := a.parseShard(d.Name); err == nil && d.Name != key {
					names = append(names, a.kinds[kind].Say.Shard(key))
				}
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
