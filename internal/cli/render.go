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

	"flux-sharder/internal/clone"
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
the install cannot be cloned or every shard has to be left out.`, object.KeyLabel, manifest.MaxBytes>>20, manifest.MaxDepth, manifest.MaxAliasBytes>>20),
		Example: `  flux-sharder render --shards=3 > shards.yaml
  flux-sharder render --shards=3 -f gotk-components.yaml
  kustomize build clusters/prod/flux-system | flux-sharder render --shards=3 -f -`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "read the install from this file, or - for standard input, and not from the cluster; may be repeated")
	output := addOutput(cmd)
	cmd.Flags().Lookup("output").Usage = "print yaml, which is the default, or json"
	addInherited(cmd, flags, "shards", "pools", "source-deployment", "shard-concurrent",
		"shard-cpu-request", "shard-cpu-limit", "shard-memory-request", "shard-memory-limit")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		r := &rendering{app: a, said: map[events.Text]bool{}}
		if len(files) > 0 {
			err = r.readFiles(cmd.Context(), flags, files)
		} else {
			err = r.readCluster(cmd.Context(), flags)
		}
		if err != nil {
			return err
		}
		objects, err := r.all()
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
	install manifest.Install
	choices []choice
	// guessed means that neither a flag nor the input names Flux's namespace.
	guessed bool
	said    map[events.Text]bool
}

var errNothingToRender = usagef("--shards=0 leaves nothing to render: give 1 or more")

// choose keeps the kinds that have shards.
func (r *rendering) choose(all []choice) error {
	if r.choices = slices.DeleteFunc(all, func(c choice) bool {
		return !slices.ContainsFunc(c.settings.AllPools(), func(p fleet.Pool) bool { return p.Shards > 0 || p.Auto != nil })
	}); len(r.choices) == 0 {
		return errNothingToRender
	}
	return nil
}

func (r *rendering) readCluster(ctx context.Context, flags *settingsFlags) error {
	targets, err := r.openCounted(ctx, flags)
	if err != nil {
		return err
	}
	var all []choice
	for _, t := range targets {
		if t.settings.Preview = true; t.automatic() {
			view, err := t.look(ctx)
			if err != nil {
				return err
			}
			t.settings = view.Fixed()
		}
		all = append(all, t.choice)
	}
	if err := r.choose(all); err != nil {
		return err
	}
	t := targets[0]
	r.install.Deployments, r.install.Services, err = t.Install(ctx)
	if err != nil {
		return err
	}
	if r.install.Policies, err = t.Policies(ctx); err != nil {
		r.install.Warnings = []string{err.Error()}
	}
	return nil
}

func (r *rendering) readFiles(ctx context.Context, flags *settingsFlags, files []string) error {
	all, err := flags.choices(cmp.Or(*r.flags.Namespace, defaultNamespace))
	if err == nil {
		all, err = counted(all)
	}
	if err == nil {
		err = r.choose(all)
	}
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(r.choices, choice.automatic); i >= 0 {
		say := r.choices[i].kind.Say
		return usagef("--%s=auto, or auto in a pool, follows the %ss in a cluster, and files do not show them: give a number", say.Flag("shards"), say.Object)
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
	if cmp.Or(flags.namespace, *r.flags.Namespace) != "" {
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

// takeNamespace makes Flux's namespace the one in which the files have a main controller, if they name any.
func (r *rendering) takeNamespace() error {
	found, first := map[string]bool{}, r.choices[0]
	for i, d := range r.install.Deployments {
		main, problems := first.kind.FindMain(r.install.Deployments[i:i+1], d.Namespace, first.settings.MainName)
		if d.Namespace != "" && (main != nil || problems[0].Reason != events.ReasonNoMain) {
			found[d.Namespace] = true
			for j := range r.choices {
				r.choices[j].settings.Namespace = d.Namespace
			}
		}
	}
	if len(found) > 1 {
		return usagef("the input has a %s in each of %s: name one with --flux-namespace", first.kind.Say.Program, strings.Join(slices.Sorted(maps.Keys(found)), " and "))
	}
	r.guessed = len(found) == 0
	return nil
}

// all returns the manifests of every kind, or none if one cannot be cloned.
func (r *rendering) all() (objects []map[string]any, failed error) {
	for _, warning := range r.install.Warnings {
		r.sayf("warning: %s", report.Line(warning))
	}
	for _, c := range r.choices {
		for _, pool := range c.settings.AllPools() {
			if pool.Shards > 0 {
				more, err := r.shards(c, pool)
				objects, failed = append(objects, more...), cmp.Or(failed, err)
			}
		}
	}
	return objects, failed
}

// shards clones the main controller and tells of every problem with it. A selector that
// overlaps does not stop it, since the commit that adds the shards can put that right.
func (r *rendering) shards(c choice, pool fleet.Pool) ([]map[string]any, error) {
	main, problems := c.kind.FindMain(r.install.Deployments, c.settings.Namespace, c.settings.MainName)
	if main == nil {
		r.sayOnce(problems...)
		return nil, errBlocked
	}
	if d := main.Deployment; main.Image == "" || d.Spec.Selector == nil {
		return nil, fmt.Errorf("the Deployment %s lacks an image or a selector: if it is a patch, give the output of kustomize build", d.Name)
	}
	if r.guessed {
		r.sayOnce(c.kind.Say.NamespaceGuessed(main.Deployment))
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
	r.sayOnce(slices.Concat(main.Warnings(pool.Clone), template.Differences(), clone.CheckPolicies(main, template, r.install.Policies), inTheWay)...)
	if len(keys) == 0 {
		return nil, errBlocked
	}
	return manifest.Shards(template, keys)
}

// sayOnce leaves out what an earlier pool has given cause to say.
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
