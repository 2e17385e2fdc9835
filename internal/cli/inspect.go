package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"flux-sharder/internal/cluster"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/release"
	"flux-sharder/internal/report"
)

// target is a cluster and the settings to judge it by.
type target struct {
	*cluster.Client
	settings fleet.Settings
	// counted means that a flag or the operator gave the shard count.
	counted bool
	// skew is how far the API server's clock is ahead of ours.
	skew time.Duration
}

// locate connects and finds Flux's namespace, unless --flux-namespace or namespace names it.
func (a *app) locate(ctx context.Context, flags *settingsFlags, namespace string) (*cluster.Client, string, error) {
	if _, err := flags.settings(cmp.Or(namespace, defaultNamespace)); err != nil {
		return nil, "", err
	}
	client, err := a.connect()
	if err != nil {
		return nil, "", err
	}
	if namespace = cmp.Or(flags.direct.Namespace, namespace); namespace == "" {
		namespace, err = client.FindNamespace(ctx, cmp.Or(ownNamespace(), defaultNamespace))
	}
	return client, namespace, err
}

// open locates Flux, and takes from the operator there every setting that was not given.
func (a *app) open(ctx context.Context, flags *settingsFlags, namespace string) (*target, error) {
	client, namespace, err := a.locate(ctx, flags, namespace)
	if err != nil {
		return nil, err
	}
	t := &target{Client: client}
	if t.skew, err = client.Skew(ctx); err != nil {
		return nil, err
	}
	record, err := cluster.ReadRecord(ctx, client, namespace)
	if err != nil {
		return nil, err
	}
	if err := flags.inherit(record.Entries[fleet.SettingsEntry]); err != nil {
		return nil, fmt.Errorf("the settings in ConfigMap %s/%s cannot be read (%w): delete that entry, and the operator writes it again",
			namespace, cluster.RecordName, err)
	}
	t.counted = flags.set.Changed("shards")
	t.settings, err = flags.settings(namespace)
	return t, err
}

func (t *target) now() time.Time { return time.Now().Add(t.skew) }

// look reads everything once and decides.
func (t *target) look(ctx context.Context) (report.View, error) {
	store := &release.Store{}
	if err := t.LoadReleases(ctx, store, t.now()); err != nil {
		return report.View{}, err
	}
	return t.lookAt(ctx, store)
}

// lookAt decides on releases that are already loaded. The Leases are read last, so that they are fresh.
func (t *target) lookAt(ctx context.Context, store *release.Store) (report.View, error) {
	snap, err := t.Snapshot(ctx, t.settings)
	if err != nil {
		return report.View{}, err
	}
	snap.Releases = store
	settings, now := t.settings, t.now()
	if !t.counted {
		settings.Shards = fleet.StandingCount(snap.Deployments)
	}
	return report.View{Decision: fleet.NewDecider(settings).Step(now, snap), Now: now, Settings: settings, Snapshot: snap}, nil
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
