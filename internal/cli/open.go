package cli

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"flux-sharder/internal/config"
	"flux-sharder/internal/kinds"
	"flux-sharder/internal/kube"
)

// cluster is a connection, the configuration that holds there, and the kinds that a command looks at.
type cluster struct {
	// client is for the requests that do not depend on a kind.
	client  *kube.Client
	config  *config.Config
	targets []*target
}

// openOptions say how a command opens a cluster.
type openOptions struct {
	// namespace is Flux's unless --flux-namespace names another. If neither does, the operator is looked for.
	namespace string
	// allowForbidden lets a command that only describes the cluster do without the parts that it may not read.
	allowForbidden bool
}

// strictly returns the options of a command that must read everything.
func (a *app) strictly() openOptions { return openOptions{namespace: a.flags.namespace()} }

// leniently returns the options of a command that only describes the cluster.
func (a *app) leniently() openOptions {
	return openOptions{namespace: a.flags.namespace(), allowForbidden: true}
}

// loadGiven returns the configuration of a command that takes nothing from an operator.
func loadGiven(flags *config.Flags, namespace string) (*config.Config, error) {
	sources, err := flags.Gather()
	if err != nil {
		return nil, withExitCode(exitUsage, err)
	}
	cfg, err := sources.Validate(namespace)
	if err != nil {
		return nil, withExitCode(exitUsage, err)
	}
	return cfg, nil
}

// checkAlone refuses the flags that are wrong whatever an operator has stored.
func checkAlone(given *config.Sources, namespace string) error {
	if err := given.CheckAlone(cmp.Or(namespace, config.DefaultNamespace)); err != nil {
		return withExitCode(exitUsage, err)
	}
	return nil
}

// locate connects and finds Flux's namespace, unless --flux-namespace or namespace names it.
func (a *app) locate(ctx context.Context, flags *config.Flags, namespace string) (*kube.Client, error) {
	client, err := a.connect()
	if err != nil {
		return nil, err
	}
	client.Namespace = cmp.Or(flags.Namespace(), namespace)
	if client.Namespace != "" {
		return client, nil
	}
	client.Namespace, err = client.FindNamespace(ctx, cmp.Or(ownNamespace(), config.DefaultNamespace))
	return client, err
}

// open locates Flux, takes from the operator there every setting that was not given, and makes a target of each kind.
func (a *app) open(ctx context.Context, flags *config.Flags, opts openOptions) (*cluster, error) {
	given, err := flags.Gather()
	if err != nil {
		return nil, withExitCode(exitUsage, err)
	}
	// A wrong flag is a usage error even when the cluster cannot be read.
	unreadable := func(err error) error { return cmp.Or(checkAlone(given, opts.namespace), err) }
	client, err := a.locate(ctx, flags, opts.namespace)
	if err != nil {
		return nil, unreadable(err)
	}
	skew, err := client.Skew(ctx)
	if err != nil {
		return nil, unreadable(err)
	}
	sources, err := addStored(ctx, client, given, opts)
	if err != nil {
		return nil, unreadable(err)
	}
	cfg, err := sources.Validate(client.Namespace)
	if err != nil {
		return nil, withExitCode(exitUsage, err)
	}

	c := &cluster{client: client, config: cfg}
	for _, k := range cfg.Kinds {
		kindClient, err := client.For(k.Kind)
		if err != nil {
			return nil, err
		}
		c.targets = append(c.targets, &target{
			Client:         kindClient,
			kind:           k.Kind,
			settings:       k.Settings,
			sharded:        k.Sharded,
			clock:          a.clock,
			skew:           skew,
			allowForbidden: opts.allowForbidden,
		})
	}
	return c, nil
}

// addStored adds the flags that an operator has stored to the given ones.
func addStored(ctx context.Context, client *kube.Client, given *config.Sources, opts openOptions) (*config.Sources, error) {
	stored, err := client.ReadSettings(ctx)
	if apierrors.IsForbidden(err) && opts.allowForbidden {
		// Each look at the cluster names the ConfigMap as unread.
		return given, nil
	}
	if err != nil {
		return nil, err
	}
	sources, err := given.WithStored(stored)
	if err != nil {
		return nil, fmt.Errorf(
			"the settings in ConfigMap %s/%s cannot be read (%w): delete that entry, and the operator writes it again",
			client.Namespace, kube.RecordName, err)
	}
	return sources, nil
}

// openKind is open for one kind.
func (a *app) openKind(ctx context.Context, flags *config.Flags, opts openOptions, kind kinds.Kind) (*target, error) {
	c, err := a.open(ctx, flags, opts)
	if err != nil {
		return nil, err
	}
	return c.target(kind), nil
}

// openInUse is open for the kinds that have a count or a shard of ours, or else for the bare kind.
// The objects of the other kinds are never read.
func (a *app) openInUse(ctx context.Context, flags *config.Flags, opts openOptions) (*cluster, error) {
	c, err := a.open(ctx, flags, opts)
	if err != nil {
		return nil, err
	}
	deployments, _, err := c.client.Install(ctx)
	if err != nil {
		return nil, err
	}
	inUse := c.only(func(t *target) bool { return t.sharded || len(t.settings.StandingPools(deployments)) > 0 })
	if len(inUse.targets) == 0 {
		inUse.targets = []*target{c.target(a.bareKind)}
	}
	return inUse, nil
}

// target returns the target of a kind, or nil if the command does not look at that kind.
func (c *cluster) target(kind kinds.Kind) *target {
	for _, t := range c.targets {
		if t.kind.Program == kind.Program {
			return t
		}
	}
	return nil
}

// only returns the cluster with the targets that keep accepts.
func (c *cluster) only(keep func(*target) bool) *cluster {
	narrowed := &cluster{client: c.client, config: c.config}
	for _, t := range c.targets {
		if keep(t) {
			narrowed.targets = append(narrowed.targets, t)
		}
	}
	return narrowed
}
