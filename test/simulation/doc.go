// Package simulation drives the real controller.Reconciler, with its mover, its fence and the classifiers of
// both kinds, through seeded random histories. The API server, the kubelet, helm-controller and
// kustomize-controller are small models in memory, and time is a variable.
//
//	go test ./test/simulation                        # the usual histories
//	go test ./test/simulation -times 10              # ten times as many
//	go test ./test/simulation -histories 20000       # that many of each sort and kind
//	go test ./test/simulation -run Poison -seed 7 -v # one history, with its trace
//	make explore FOR=30m                             # random seeds, for that long
//
// The API server loses, delays and rejects writes of every kind. The operator's watches stall. A
// controller's watch lags, and the unlocked part of its status lands late, each by anything below one
// Lease duration. Pods crash, are evicted and are slow to stop. Nodes are lost, freeze and thaw, and
// their clocks are off by up to an hour, as is the operator's. Others delete Leases, refuse writes to
// Deployments and put keys back, and the artifact server fails for all. In one history in four no
// controller can be asked. In every second one the shards download through a Service, which can be
// deleted and refused. Manifests declare keys, and one tenant writes all that it can to its own objects.
//
// The models of the controllers write what the real ones in test/recorded wrote. They begin a reconcile
// unseen where those do, uninstall and prune with no marker, write the history and the inventory with
// no lock, and serve their gauges.
//
// These are known to be beyond the operator, and the histories or their checks leave them out:
//
//   - A release is at rest, while its controller's cache still says "Fulfilling prerequisites" for the
//     same generation. A reconcile then begins with no locked write, and nothing shows how far a cache
//     lags. Here the cache catches up first.
//   - An action outlasts the grace period of a pod that is being deleted. The hook has to give up
//     before the kubelet kills the process.
//   - A frozen pod is evicted, and thaws after its replacement has taken the Lease and before its token
//     is refused. The replacement does not wait for the operator. Here such a process is killed.
//   - An object returns to a controller that cannot be asked, and that has been downloading for it for
//     more than a Lease. Only its metrics could show that download.
//   - Someone deletes a fence, deletes a Lease for which a second process waits, or changes a key during
//     an action. Each takes effect before the operator can see it.
//   - A controller dies before it records what it applied, or reconciles from a cache that lacks its own
//     last record. What that loses is lost with one controller too.
//   - A drain whose clock is a grace period ahead takes a pod that is stopping for one on a lost node,
//     and may leave its Lease behind. The pod's deadline is by the API server's clock.
//   - A drain gives up on the write that stops a pinned shard, ends, and the write lands all the same. The
//     drain has failed because of the pin, and the next one or an operator starts the shard.
//   - Downloads that fail for ever can halt a rollout as a bad template would: if they first fail on its
//     new pod, or have made their shard seem unable to fetch. Nothing tells the two causes apart.
//
// Not modelled: Helm tests, an image with no shell for the hook, time passing within a step, and the
// moment between the hook's last scrape and SIGTERM.
package simulation
