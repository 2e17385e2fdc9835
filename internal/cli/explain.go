package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"flux-sharder/internal/config"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/object"
	"flux-sharder/internal/report"
)

func (a *app) explainCommand() *cobra.Command {
	flags := a.settingsFlags()
	cmd := &cobra.Command{
		Use:   "explain ([KIND/]NAMESPACE/NAME | group/NAME | namespace/NAME)",
		Short: "Say what an object is waiting for, and where it, a group or a namespace runs",
		Long: `Follow a change to one object from its source to the cluster, and say at which
step it waits and since when: its source, a dependency, a worker or its own
action. Then say which shard runs it, why that one, and what its move waits for.
A name without a kind is a HelmRelease's.

For a group or a namespace, say where each group runs, and list its objects of both
kinds. Exits with 3 when an object has no live controller.`,
		Example: `  flux-sharder explain team-a/podinfo
  flux-sharder explain podinfo -n team-a -o json
  flux-sharder explain kustomization/flux-system/apps
  flux-sharder explain namespace/team-a
  flux-sharder explain group/data:team-a`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usagef("name one release, as in team-a/podinfo, or group/NAME or namespace/NAME")
			}
			return nil
		},
		ValidArgsFunction: completeFirst(a.objectNames),
	}
	output := addOutput(cmd)
	addSettingsFlags(cmd, flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		explain := a.explainObject
		if first, name, _ := strings.Cut(args[0], "/"); selections[first] != nil && name != "" {
			explain = a.explainGroups
		}
		explanation, err := explain(cmd.Context(), flags, args[0])
		if err != nil {
			return err
		}
		return output.printFinding(a.Out, explanation)
	}
	return cmd
}

// selections are the words that make a name refer to many objects.
var selections = map[string]func(string) report.Selection{
	"group":     report.InGroup,
	"namespace": report.InNamespace,
	"ns":        report.InNamespace,
}

// explainOptions leave Flux's namespace open, because -n is here the object's namespace, as with flux and kubectl.
var explainOptions = openOptions{allowForbidden: true}

func (a *app) explainObject(ctx context.Context, flags *config.Flags, text string) (finding, error) {
	name, err := a.parseObject(text)
	if err != nil {
		return nil, err
	}
	t, err := a.openKind(ctx, flags, explainOptions, name.kind)
	if err != nil {
		return nil, err
	}
	view, err := t.look(ctx)
	if err != nil {
		return nil, err
	}
	o := view.Snapshot.Objects.Get(name.id)
	if o == nil {
		return nil, noSuchObject(view, name.id)
	}
	return explainOne(ctx, t, view, o), nil
}

func explainOne(ctx context.Context, t *target, view *fleet.Decision, o *object.Object) finding {
	live := newLiveReader(t.Client)
	live.readWay(ctx, t, view, o)
	return report.NewExplanation(view, o, &live.Live)
}

func (a *app) explainGroups(ctx context.Context, flags *config.Flags, text string) (finding, error) {
	c, err := a.openInUse(ctx, flags, explainOptions)
	if err != nil {
		return nil, err
	}
	views, err := lookAtAll(ctx, c.targets)
	if err != nil {
		return nil, err
	}
	// A namespace may well be called group.
	if view := viewOf(views, a.bareKind); view != nil {
		if o := view.Snapshot.Objects.Get(object.ParseID(text)); o != nil {
			return explainOne(ctx, c.target(a.bareKind), view, o), nil
		}
	}
	// Where a group belongs cannot be said in part.
	if unread := anyView(views).Snapshot.Unread; len(unread) > 0 {
		return nil, errors.New(unread[0].Why)
	}
	word, name, _ := strings.Cut(text, "/")
	groups := report.NewGroups(views, selections[word](name))
	if len(groups.Groups) == 0 {
		return nil, fmt.Errorf("there is no object in %s %q: flux-sharder status SHARD lists the groups and objects on a shard",
			word, name)
	}
	return groups, nil
}

func noSuchObject(view *fleet.Decision, id object.ID) error {
	var namesakes []string
	for _, r := range view.Snapshot.Objects.List() {
		if r.Name == id.Name {
			namesakes = append(namesakes, view.Inventory.Say.Qualified(r.String()))
		}
	}
	advice := view.Inventory.Say.Sprintf("list them with flux get {resource} -A")
	if len(namesakes) > 0 {
		advice = "try " + strings.Join(namesakes[:min(len(namesakes), 3)], " or ")
	}
	return fmt.Errorf("there is no %s %q in namespace %q: %s", view.Inventory.Say.Kind, id.Name, id.Namespace, advice)
}
