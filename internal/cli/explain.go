package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/object"
	"flux-sharder/internal/report"
)

func (a *app) explainCommand() *cobra.Command {
	flags := a.settingsFlags()
	cmd := &cobra.Command{
		Use:   "explain NAMESPACE/NAME",
		Short: "Say where a release runs, why, and what it is waiting for",
		Long: `Say which shard runs a HelmRelease, why that one, and what the release or its
move is waiting for. Exits with 3 when it has no live controller.`,
		Example: `  flux-sharder explain team-a/podinfo
  flux-sharder explain podinfo -n team-a -o json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usagef("name one release, as in team-a/podinfo")
			}
			return nil
		},
		ValidArgsFunction: a.completeRelease,
	}
	output := addOutput(cmd)
	addInherited(cmd, flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		id, err := a.parseRelease(args[0])
		if err != nil {
			return err
		}
		// Here -n is the release's namespace, as with flux and kubectl.
		t, err := a.open(cmd.Context(), flags, "")
		if err != nil {
			return err
		}
		view, err := t.look(cmd.Context())
		if err != nil {
			return err
		}
		r := view.Snapshot.Objects.Get(id)
		if r == nil {
			return noSuchRelease(view, id)
		}
		explanation := report.NewExplanation(view, r)
		if err := output.print(a.Out, explanation); err != nil || explanation.Controlled {
			return err
		}
		return exitError{fmt.Errorf("%s has no live controller", id), exitFinding}
	}
	return cmd
}

func noSuchRelease(view *fleet.Decision, id object.ID) error {
	var namesakes []string
	for _, r := range view.Snapshot.Objects.List() {
		if r.Name == id.Name {
			namesakes = append(namesakes, r.String())
		}
	}
	advice := view.Inventory.Say.Sprintf("list them with flux get {resource} -A")
	if len(namesakes) > 0 {
		advice = "try " + strings.Join(namesakes[:min(len(namesakes), 3)], " or ")
	}
	return fmt.Errorf("there is no %s %q in namespace %q: %s", view.Inventory.Say.Kind, id.Name, id.Namespace, advice)
}

func (a *app) parseRelease(text string) (object.ID, error) {
	namespace, name, qualified := strings.Cut(text, "/")
	// Beside -n, kubectl's TYPE/NAME cannot be meant as a namespace.
	if kind, _, _ := strings.Cut(strings.ToLower(namespace), "."); qualified && *a.flags.Namespace != "" &&
		slices.Contains([]string{a.kind.Say.Short, strings.ToLower(a.kind.Say.Kind), a.kind.Say.Resource}, kind) {
		namespace = *a.flags.Namespace
	}
	if !qualified {
		name = text
		namespace, _, _ = a.flags.ToRawKubeConfigLoader().Namespace() // a broken kubeconfig is reported on connecting
	}
	if name == "" || qualified && namespace == "" || strings.Contains(name, "/") {
		return object.ID{}, usagef("%q does not name a release: write NAMESPACE/NAME", text)
	}
	return object.ID{Namespace: namespace, Name: name}, nil
}

// completionWait keeps a cluster that does not answer from hanging the shell.
const completionWait = 5 * time.Second

func (a *app) completeRelease(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionWait)
	defer cancel()
	var names []string
	if client, err := a.connect(); err == nil && len(args) == 0 {
		_, _ = client.ListObjects(ctx, metav1.ListOptions{ResourceVersion: "0"}, func(r *object.Object) {
			name := r.String()
			if *a.flags.Namespace != "" {
				name = r.Name
			}
			if strings.HasPrefix(name, prefix) && cmp.Or(*a.flags.Namespace, r.Namespace) == r.Namespace {
				names = append(names, name)
			}
		})
	}
	slices.Sort(names)
	return names, cobra.ShellCompDirectiveNoFileComp
}
