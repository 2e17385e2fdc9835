// Package simulation drives the real operator.Loop, with its mover, its fence and the
// HelmRelease classifier, through seeded random histories. The API server, the kubelet
// and helm-controller are small models in memory, and time is a variable. The API server
// loses, delays and rejects writes of every kind, and its watches stall.
//
//	go test ./test/simulation                        # 2,400 histories
//	go test ./test/simulation -histories 20000       # that many of each kind
//	go test ./test/simulation -run Poison -seed 7 -v # one history, with its trace
//
// Not modelled: pins, the shards' Service, actions other than install, upgrade and uninstall,
// time passing within a step, and a frozen process that thaws after its Lease has been taken.
package simulation
