package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"flux-sharder/internal/object"
)

// parseShard returns the key of a shard and the index of its kind. It takes a Deployment's name, KIND/KEY, or a key of the first kind.
func (a *app) parseShard(text string) (kind int, key string, _ error) {
	if key = text; strings.Contains(text, "/") {
		kind, key = a.cutKind(text + "/")
		key = strings.TrimSuffix(key, "/")
	}
	for i, k := range a.kinds {
		if rest, named := strings.CutPrefix(text, k.ShardName("")); named {
			kind, key = i, rest
		}
	}
	if !object.PoolOf(key).Has(key) {
		return 0, "", usagef("%q is not a shard: name one as flux-sharder status does, such as shard2, or by its Deployment, such as kustomize-controller-shard1", text)
	}
	return kind, key, nil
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
