package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/manifest"
	"flux-sharder/internal/report"
	"flux-sharder/internal/shard"
)

func (a *app) renderCommand() *cobra.Command {
	var files []string
	flags := newSettingsFlags()
	cmd := &cobra.Command{
		Use:   "render --shards=N [-f FILE]...",
		Short: "Print the shards' manifests, to commit instead of running the operator",
		Long: fmt.Sprintf(`Print the shards' Deployments, and the Service that they may need, for the Flux
install in the cluster or in files. An operator leaves these shards alone, and
you label the releases yourself: %s=shard0 and so on.

A file is YAML or JSON, of up to %d MiB and %d levels, whose aliases add up to
%d MiB. Problems go to standard error. Exits with 3, and prints no manifest, when
the install cannot be cloned.`, shard.KeyLabel, manifest.MaxBytes>>20, manifest.MaxDepth, manifest.MaxAliasBytes>>20),
		Example: `  flux-sharder render --shards=3 > shards.yaml
  flux-sharder render --shards=3 -f gotk-components.yaml
  kustomize build clusters/prod/flux-system | flux-sharder render --shards=3 -f -`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "read the install from this file, or - for standard input, and not from the cluster; may be repeated")
	output := addOutput(cmd)
	cmd.Flags().Lookup("output").Usage = "print yaml, which is the default, or json"
	addInherited(cmd, flags, "shards", "source-deployment", "shard-concurrent",
		"shard-cpu-request", "shard-cpu-limit", "shard-memory-request", "shard-memory-limit")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		r := &rendering{app: a}
		if len(files) > 0 {
			err = r.readFiles(cmd.Context(), flags, files)
		} else {
			err = r.readCluster(cmd.Context(), flags)
		}
		if err != nil {
			return err
		}
		objects, err := r.shards()
		switch {
		case err != nil:
			return err
		case *output == "json":
			return manifest.WriteJSON(a.Out, objects)
		default:
			return manifest.WriteYAML(a.Out, objects)
		}
	}
	return cmd
}

// rendering is one run of the command.
type rendering struct {
	*app
	install  manifest.Install
	settings fleet.Settings
}

var errNothingToRender = usagef("--shards=0 leaves nothing to render: give 1 or more")

func (r *rendering) readCluster(ctx context.Context, flags *settingsFlags) error {
	t, err := r.open(ctx, flags, *r.kube.Namespace)
	if err != nil {
		return err
	}
	switch r.settings = t.settings; {
	case !t.counted:
		return errNoCount
	case t.settings.Auto != nil:
		t.settings.Preview = true
		view, err := t.look(ctx)
		if err != nil {
			return err
		}
		r.settings.Shards = view.Count
	case t.settings.Shards == 0:
		return errNothingToRender
	}
	var (
		deployments appsv1.DeploymentList
		services    corev1.ServiceList
	)
	for _, list := range []client.ObjectList{&deployments, &services} {
		if err := t.List(ctx, list, client.InNamespace(t.settings.Namespace)); err != nil {
			return fmt.Errorf("reading namespace %s: %w", t.settings.Namespace, err)
		}
	}
	r.install.Deployments, r.install.Services = deployments.Items, services.Items
	if r.install.Policies, err = t.policies(ctx); err != nil {
		r.install.Warnings = []string{err.Error()}
	}
	return nil
}

func (r *rendering) readFiles(ctx context.Context, flags *settingsFlags, files []string) (err error) {
	switch r.settings, err = flags.settings(cmp.Or(*r.kube.Namespace, defaultNamespace)); {
	case err != nil:
		return err
	case !flags.set.Changed("shards"):
		return errNoCount
	case r.settings.Auto != nil:
		return usagef("--shards=auto follows the releases in a cluster, and files do not show them: give a number")
	case r.settings.Shards == 0:
		return errNothingToRender
	}
	for _, name := range files {
		// Nothing can cancel a read from a terminal or a pipe, so an interrupt leaves it behind.
		done := make(chan error, 1)
		go func() { done <- r.readFile(name) }()
		select {
		case err = <-done:
		case <-ctx.Done():
			err = errors.New("interrupted")
		}
		if err != nil {
			return err
		}
	}
	if len(r.install.Deployments) == 0 {
		return errors.New("the input has no apps/v1 Deployment: give the manifests that install Flux")
	}
	if cmp.Or(flags.direct.Namespace, *r.kube.Namespace) != "" {
		return nil
	}
	return r.takeNamespace()
}

func (r *rendering) readFile(name string) error {
	if name == "-" {
		return r.install.Read("standard input", r.In)
	}
	file, err := os.Open(name) //nolint:gosec // the user names their own file
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a directory: name its files, or pipe kustomize build into -f -", name)
	}
	return r.install.Read(name, file)
}

// takeNamespace makes Flux's namespace the one in which the files have a source, if they name any.
func (r *rendering) takeNamespace() error {
	found := map[string]bool{}
	for i, d := range r.install.Deployments {
		source, problems := shard.FindSource(r.install.Deployments[i:i+1], d.Namespace, r.settings.Source)
		if d.Namespace != "" && (source != nil || problems[0].Reason != shard.ReasonNoSource) {
			found[d.Namespace], r.settings.Namespace = true, d.Namespace
		}
	}
	if len(found) > 1 {
		return usagef("the input has a helm-controller in each of %s: name one with --flux-namespace", strings.Join(slices.Sorted(maps.Keys(found)), " and "))
	}
	return nil
}

// shards clones the source and tells of every problem with it. A selector that
// overlaps does not stop it, since the commit that adds the shards can put that right.
func (r *rendering) shards() ([]map[string]any, error) {
	for _, warning := range r.install.Warnings {
		r.sayf("warning: %s", report.Line(warning))
	}
	source, problems := shard.FindSource(r.install.Deployments, r.settings.Namespace, r.settings.Source)
	if source == nil {
		r.sayProblems(fleet.Error, problems)
		return nil, errBlocked
	}
	if d := source.Deployment; source.Image == "" || d.Spec.Selector == nil {
		return nil, fmt.Errorf("the Deployment %s lacks an image or a selector: if it is a patch, give the output of kustomize build", d.Name)
	}
	keys := make([]string, r.settings.Shards)
	for i := range keys {
		keys[i] = shard.Key(i)
	}
	// Without the API server's address, the same manifests suit every cluster.
	template, problems := shard.Clone(source, shard.Surroundings{Services: r.install.Services}, r.settings.Clone)
	problems = append(source.CheckVersion(), problems...)
	r.sayProblems(fleet.Error, problems)
	r.sayProblems(fleet.Warning, source.CheckSelector(keys))
	if len(problems) > 0 {
		return nil, errBlocked
	}
	r.sayProblems(fleet.Warning, append(source.Warnings(), shard.CheckPolicies(source, template, r.install.Policies)...))
	return manifest.Shards(template, r.settings.Shards)
}

func (a *app) sayProblems(severity fleet.Severity, problems []shard.Problem) {
	for _, p := range problems {
		a.sayf("%s: %s\n  fix: %s", severity, report.Line(p.Message), report.Line(p.Fix))
	}
}
