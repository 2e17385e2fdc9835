package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/config"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/manifest"
	"flux-sharder/internal/object"
	"flux-sharder/internal/report"
)

func (a *app) renderCommand() *cobra.Command {
	var files []string
	flags := a.settingsFlags()
	cmd := &cobra.Command{
		Use:   "render --shards=N [-f FILE]...",
		Short: "Print the shards' manifests, to commit instead of running the operator",
		Long: fmt.Sprintf(`Print the shards' Deployments, and the Service that they may need, for the Flux
install in the cluster or in files. An operator leaves these shards alone, and
you label the releases yourself: %s=shard0 and so on.

A file is YAML or JSON, of up to %d MiB and %d levels, whose aliases add up to
%d MiB. Problems go to standard error. Exits with 3, and prints no manifest, when
the install cannot be cloned or every shard has to be left out.`,
			object.KeyLabel, manifest.MaxBytes>>20, manifest.MaxDepth, manifest.MaxAliasBytes>>20),
		Example: `  flux-sharder render --shards=3 > shards.yaml
  flux-sharder render --shards=3 -f gotk-components.yaml
  kustomize build clusters/prod/flux-system | flux-sharder render --shards=3 -f -`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil,
		"read the install from this file, or - for standard input, and not from the cluster; may be repeated")
	output := addOutput(cmd)
	cmd.Flags().Lookup("output").Usage = "print yaml, which is the default, or json"
	addSettingsFlags(cmd, flags, "shards", "pools", "source-deployment", "shard-concurrent",
		"shard-cpu-request", "shard-cpu-limit", "shard-memory-request", "shard-memory-limit")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		r := &rendering{app: a, said: map[events.Text]bool{}}
		if err := r.read(cmd.Context(), flags, files); err != nil {
			return err
		}
		objects, err := r.manifests()
		if err != nil {
			return err
		}
		if *output == formatJSON {
			return manifest.WriteJSON(a.Out, objects)
		}
		return manifest.WriteYAML(a.Out, objects)
	}
	return cmd
}

// rendering is one run of the command.
type rendering struct {
	*app
	install manifest.Install
	// rendered are the kinds that are to have shards.
	rendered []config.Kind
	// namespaceGuessed is true if neither a flag nor the input names Flux's namespace.
	namespaceGuessed bool
	said             map[events.Text]bool
}

func (r *rendering) read(ctx context.Context, flags *config.Flags, files []string) error {
	if len(files) > 0 {
		return r.readFiles(ctx, flags, files)
	}
	return r.readCluster(ctx, flags)
}

// keepKindsWithShards chooses the kinds to render, of which there must be one.
func (r *rendering) keepKindsWithShards(sharded []config.Kind) error {
	hasShards := func(p fleet.Pool) bool { return p.Shards > 0 || p.Auto != nil }
	for _, k := range sharded {
		if slices.ContainsFunc(k.Settings.AllPools(), hasShards) {
			r.rendered = append(r.rendered, k)
		}
	}
	if len(r.rendered) == 0 {
		return usagef("--shards=0 leaves nothing to render: give 1 or more")
	}
	return nil
}

func (r *rendering) readCluster(ctx context.Context, flags *config.Flags) error {
	c, err := r.open(ctx, flags, r.strictly())
	if err != nil {
		return err
	}
	sharded, err := c.config.Sharded()
	if err != nil {
		return withExitCode(exitUsage, err)
	}
	for i, k := range sharded {
		if !k.Autoscaled() {
			continue
		}
		t := c.target(k.Kind)
		t.settings.Preview = true
		view, err := t.look(ctx)
		if err != nil {
			return err
		}
		sharded[i].Settings = view.Fixed()
	}
	if err := r.keepKindsWithShards(sharded); err != nil {
		return err
	}
	r.install.Deployments, r.install.Services, err = c.client.Install(ctx)
	if err != nil {
		return err
	}
	r.install.Policies, err = c.client.Policies(ctx)
	if err != nil {
		r.install.Warnings = []string{err.Error()}
	}
	return nil
}

func (r *rendering) readFiles(ctx context.Context, flags *config.Flags, files []string) error {
	cfg, err := loadGiven(flags, cmp.Or(r.flags.namespace(), config.DefaultNamespace))
	if err != nil {
		return err
	}
	sharded, err := cfg.Sharded()
	if err != nil {
		return withExitCode(exitUsage, err)
	}
	if err := r.keepKindsWithShards(sharded); err != nil {
		return err
	}
	for _, k := range r.rendered {
		if k.Autoscaled() {
			return usagef("--%s=auto, or auto in a pool, follows the %ss in a cluster, and files do not show them: give a number",
				k.Kind.Say.Flag("shards"), k.Kind.Say.Object)
		}
	}
	for _, name := range files {
		if err := r.readUntilInterrupted(ctx, name); err != nil {
			return err
		}
	}
	if len(r.install.Deployments) == 0 {
		return errors.New("the input has no apps/v1 Deployment: give the manifests that install Flux")
	}
	if cmp.Or(flags.Namespace(), r.flags.namespace()) != "" {
		return nil
	}
	return r.takeNamespace()
}

// readUntilInterrupted leaves the read behind at an interrupt, as nothing can cancel one from a terminal or a pipe.
func (r *rendering) readUntilInterrupted(ctx context.Context, name string) error {
	done := make(chan error, 1)
	go func() { done <- r.readFile(name) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return errors.New("interrupted")
	}
}

func (r *rendering) readFile(name string) error {
	if name == "-" {
		return r.install.Read("standard input", r.In)
	}
	file, err := os.Open(name) //nolint:gosec // The user names their own file.
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a directory: name its files, or pipe kustomize build into -f -", name)
	}
	return r.install.Read(name, file)
}

// takeNamespace makes Flux's namespace the one in which the files have a main controller, if they name any.
func (r *rendering) takeNamespace() error {
	for _, k := range r.rendered {
		found := r.mainNamespaces(k)
		if len(found) == 0 {
			continue
		}
		if len(found) > 1 {
			return usagef("the input has a %s in each of %s: name one with --flux-namespace",
				k.Kind.Say.Program, strings.Join(found, " and "))
		}
		for i := range r.rendered {
			r.rendered[i].Settings.Namespace = found[0]
		}
		return nil
	}
	r.namespaceGuessed = true
	return nil
}

// mainNamespaces returns the namespaces in which the files have a main controller of a kind, in order.
func (r *rendering) mainNamespaces(k config.Kind) []string {
	found := sets.New[string]()
	for i, d := range r.install.Deployments {
		main, problems := k.Kind.FindMain(r.install.Deployments[i:i+1], d.Namespace, k.Settings.MainName)
		if d.Namespace != "" && (main != nil || problems[0].Reason != events.ReasonNoMain) {
			found.Insert(d.Namespace)
		}
	}
	return sets.List(found)
}

// manifests returns the manifests of every kind. It goes on after a pool that cannot be cloned, to name every problem.
func (r *rendering) manifests() ([]map[string]any, error) {
	for _, warning := range r.install.Warnings {
		r.sayf("warning: %s", report.Line(warning))
	}
	var objects []map[string]any
	var firstErr error
	for _, k := range r.rendered {
		for _, pool := range k.Settings.AllPools() {
			if pool.Shards > 0 {
				more, err := r.shards(k, pool)
				objects = append(objects, more...)
				firstErr = cmp.Or(firstErr, err)
			}
		}
	}
	return objects, firstErr
}

// shards clones the main controller and tells of every problem with it. A selector that
// overlaps does not stop it, since the commit that adds the shards can put that right.
func (r *rendering) shards(k config.Kind, pool fleet.Pool) ([]map[string]any, error) {
	main, problems := k.Kind.FindMain(r.install.Deployments, k.Settings.Namespace, k.Settings.MainName)
	if main == nil {
		r.sayOnce(problems...)
		return nil, errBlocked
	}
	if d := main.Deployment; main.Image == "" || d.Spec.Selector == nil {
		return nil, fmt.Errorf("the Deployment %s lacks an image or a selector: if it is a patch, give the output of kustomize build",
			d.Name)
	}
	if r.namespaceGuessed {
		r.sayOnce(k.Kind.Say.NamespaceGuessed(main.Deployment))
	}
	keys := make([]string, pool.Shards)
	for i := range keys {
		keys[i] = pool.Clone.Pool.Key(i)
	}
	// Without the API server's address, the same manifests suit every cluster.
	template, problems := clone.Clone(main, clone.Surroundings{Services: r.install.Services}, pool.Clone)
	problems = append(main.CheckVersion(), problems...)
	r.sayOnce(problems...)
	for _, overlap := range main.CheckSelector(keys) {
		overlap.Severity = events.Warning
		r.sayOnce(overlap)
	}
	if len(problems) > 0 {
		return nil, errBlocked
	}
	keys, inTheWay := template.FreeKeys(keys, r.install.Deployments)
	r.sayOnce(main.Warnings(pool.Clone)...)
	r.sayOnce(template.Differences()...)
	r.sayOnce(clone.CheckPolicies(main, template, r.install.Policies)...)
	r.sayOnce(inTheWay...)
	if len(keys) == 0 {
		return nil, errBlocked
	}
	return manifest.Shards(template, keys)
}

// sayOnce prints the problems that it has not printed for an earlier pool.
func (r *rendering) sayOnce(problems ...events.Event) {
	for _, p := range problems {
		if !r.said[p.Text] {
			r.sayEvents(p)
		}
		r.said[p.Text] = true
	}
}

func (a *app) sayEvents(problems ...events.Event) {
	for _, p := range problems {
		a.sayf("%s: %s\n  fix: %s", p.Severity, report.Line(p.Message), report.Line(p.Fix))
	}
}
