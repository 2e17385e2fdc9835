package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/yaml"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/kube"
	"flux-sharder/internal/object"
	"flux-sharder/internal/report"
)

// target is one kind in a cluster, and the settings to judge it by.
type target struct {
	*kube.Client
	choice
	// skew is how far the API server's clock is ahead of ours.
	clock clock.PassiveClock
	skew  time.Duration
}

// locate connects and finds Flux's namespace, unless --flux-namespace or namespace names it.
func (a *app) locate(ctx context.Context, flags *settingsFlags, namespace string) (*kube.Client, error) {
	if err := flags.checkGiven(cmp.Or(namespace, defaultNamespace)); err != nil {
		return nil, err
	}
	client, err := a.connect()
	if err != nil {
		return nil, err
	}
	if client.Namespace = cmp.Or(flags.namespace, namespace); client.Namespace == "" {
		client.Namespace, err = client.FindNamespace(ctx, cmp.Or(ownNamespace(), defaultNamespace))
	}
	return client, err
}

// open locates Flux, takes from the operator there every setting that was not given, and returns a target for each kind.
func (a *app) open(ctx context.Context, flags *settingsFlags, namespace string) ([]*target, error) {
	client, err := a.locate(ctx, flags, namespace)
	if err != nil {
		return nil, err
	}
	skew, err := client.Skew(ctx)
	if err != nil {
		return nil, err
	}
	recorded, err := client.ReadSettings(ctx)
	if err != nil {
		return nil, err
	}
	if err := flags.inherit(recorded); err != nil {
		return nil, fmt.Errorf("the settings in ConfigMap %s/%s cannot be read (%w): delete that entry, and the operator writes it again",
			client.Namespace, kube.RecordName, err)
	}
	choices, err := flags.choices(client.Namespace)
	targets := make([]*target, len(choices))
	for i := 0; err == nil && i < len(targets); i++ {
		targets[i] = &target{choice: choices[i], clock: a.clock, skew: skew}
		targets[i].Client, err = client.For(choices[i].kind)
	}
	return targets, err
}

// openCounted is open for the kinds that have a count.
func (a *app) openCounted(ctx context.Context, flags *settingsFlags) ([]*target, error) {
	targets, err := a.open(ctx, flags, *a.flags.Namespace)
	if err != nil {
		return nil, err
	}
	if targets = slices.DeleteFunc(targets, func(t *target) bool { return !t.counted }); len(targets) == 0 {
		return nil, errNoCount
	}
	return targets, nil
}

// openInUse is open for the kinds that have a count or a shard of ours, or else for the first. No other kind's objects are read.
func (a *app) openInUse(ctx context.Context, flags *settingsFlags, namespace string) ([]*target, error) {
	all, err := a.open(ctx, flags, namespace)
	if err != nil {
		return nil, err
	}
	deployments, _, err := all[0].Install(ctx)
	used := slices.DeleteFunc(slices.Clone(all), func(t *target) bool { return !t.counted && len(t.settings.StandingPools(deployments)) == 0 })
	if len(used) == 0 {
		used = all[:1]
	}
	return used, err
}

func (t *target) now() time.Time { return t.clock.Now().Add(t.skew) }

// look reads everything once and decides.
func (t *target) look(ctx context.Context) (*fleet.Decision, error) {
	store, now := &object.Store{}, t.now()
	if _, err := t.ListObjects(ctx, metav1.ListOptions{ResourceVersion: "0"}, func(o *object.Object) { store.Put(o, now) }); err != nil {
		return nil, err
	}
	return t.lookAt(ctx, store)
}

// lookAtAll returns the kinds that can be read, and why the others cannot.
func lookAtAll(ctx context.Context, targets []*target) (views []*fleet.Decision, unread error) {
	for _, t := range targets {
		view, err := t.look(ctx)
		if unread = errors.Join(unread, err); err == nil {
			views = append(views, view)
		}
	}
	return views, unread
}

// lookAt decides on releases that are already loaded. The Leases are read last, so that they are fresh.
func (t *target) lookAt(ctx context.Context, store *object.Store) (*fleet.Decision, error) {
	snap, err := t.Snapshot(ctx, t.settings.Webhooks())
	if err != nil {
		return nil, err
	}
	snap.Objects = store
	settings := t.settings
	if !t.counted {
		settings.Shards = settings.StandingCount(snap.Deployments)
	}
	return fleet.NewDecider(settings).Step(t.now(), snap), nil
}

// addInherited gives a command the settings flags. It seldom needs any but the namespace, so its help shows no other.
func addInherited(cmd *cobra.Command, flags *settingsFlags, shown ...string) {
	flags.hideAllBut(append(shown, "flux-namespace"))
	cmd.Flags().AddFlagSet(flags.set)
}

// format is the value of --output.
type format string

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(text string) error {
	if text != "json" && text != "yaml" {
		return errors.New("use json or yaml")
	}
	*f = format(text)
	return nil
}

func addOutput(cmd *cobra.Command) *format {
	f := new(format)
	cmd.Flags().VarP(f, "output", "o", "print json or yaml instead of text")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
	return f
}

// finding is a report that may show something to be wrong in the cluster.
type finding interface {
	Text() string
	Failing() error
}

func (f format) printFinding(out io.Writer, value finding) error {
	if err := f.print(out, value); err != nil || value.Failing() == nil {
		return err
	}
	return exitError{value.Failing(), exitFinding}
}

func (f format) print(out io.Writer, value interface{ Text() string }) error {
	switch f {
	case "json":
		var text strings.Builder
		enc := json.NewEncoder(&text)
		enc.SetIndent("", "  ")
		enc.SetEscapeHTML(false)
		if err := enc.Encode(value); err != nil {
			return err
		}
		_, err := io.WriteString(out, report.PrintableJSON(text.String()))
		return err
	case "yaml":
		text, err := yaml.Marshal(value)
		if err == nil {
			_, err = out.Write(text)
		}
		return err
	default:
		_, err := io.WriteString(out, value.Text())
		return err
	}
}
