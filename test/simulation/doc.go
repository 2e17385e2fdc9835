// Package simulation drives the real operator.Loop, with its mover, its fence and the
// HelmRelease classifier, through seeded random histories. The API server, the kubelet
// and helm-controller are small models in memory, and time is a variable. The API server
// loses, delays and rejects writes of every kind, and its watches stall. Others delete Leases,
// refuse writes to Deployments and put keys back, and the chart server fails for all.
//
//	go test ./test/simulation                        # 1,750 histories
//	go test ./test/simulation -histories 20000       # that many of each kind
//	go test ./test/simulation -run Poison -seed 7 -v # one history, with its trace
//
// The model of helm-controller writes what the real ones in test/recorded wrote. It begins a
// reconcile unseen where they do, uninstalls with no marker, writes the history with no lock,
// and serves its gauges. In one history in four no controller can be asked.
//
// These are known to be beyond the operator, and the histories or their checks leave them out:
//
//   - A shard's cache that lags by more than an answer's margin. A stalled cache here catches
//     up before a reconcile that needs no lock begins, so it never affects an unclear release.
//   - A stop or a roll may abort an uninstall that nothing shows: one that still runs a timeout
//     after the release last changed, one for a new chart behind a chartRef with no new
//     generation, and one that began in the seconds since its shard said that it was idle.
//   - A fence that someone deletes, and a key that someone else changes during an action.
//   - Downloads that fail for ever can halt a rollout as a bad template would: if they first fail on
//     its new pod, or have made their shard seem unable to fetch.
//
// Not modelled: declared keys, the shards' Service, actions other than install, upgrade and uninstall, a pod
// that is slow to stop, time passing within a step, and a frozen process that thaws after its Lease has been taken.
package simulation
