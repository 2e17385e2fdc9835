package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/release"
	"flux-sharder/internal/report"
)

func (a *app) explainCommand() *cobra.Command {
	flags := newSettingsFlags()
	cmd := &cobra.Command{
		Use:   "explain NAMESPACE/NAME",
		Short: "Say where a release runs, why, and what it is waiting for",
		Long: `Say which shard runs a HelmRelease, why that one, and what the release or its
move is waiting for. Exits with 3 when it has no live controller.`,
		Example: `  flux-sharder explain team-a/podinfo
  flux-sharder explain podinfo -n team-a -o json`,
		Args:              cobra.ExactArgs(1),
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
		r := view.Snapshot.Releases.Get(id)
		if r == nil {
			return fmt.Errorf("there is no HelmRelease %q in namespace %q: list them with flux get helmreleases -A", id.Name, id.Namespace)
		}
		explanation := report.NewExplanation(view, r)
		if err := output.print(a.Out, explanation); err != nil || explanation.Controlled {
			return err
		}
		return exitError{fmt.Errorf("%s has no live controller", id), exitFinding}
	}
	return cmd
}

func (a *app) parseRelease(text string) (release.ID, error) {
	namespace, name, qualified := strings.Cut(text, "/")
	if !qualified {
		name = text
		namespace, _, _ = a.kube.ToRawKubeConfigLoader().Namespace() // a broken kubeconfig is reported on connecting
	}
	if name == "" || qualified && namespace == "" || strings.Contains(name, "/") {
		return release.ID{}, usagef("%q does not name a release: write NAMESPACE/NAME", text)
	}
	return release.ID{Namespace: namespace, Name: name}, nil
}

func (a *app) completeRelease(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if client, err := a.connect(); err == nil && len(args) == 0 {
		_, _ = client.ListReleases(cmd.Context(), metav1.ListOptions{ResourceVersion: "0"}, func(r *release.Release) {
			if strings.HasPrefix(r.String(), prefix) {
				names = append(names, r.String())
			}
		})
	}
	slices.Sort(names)
	return names, cobra.ShellCompDirectiveNoFileComp
}
