// Package simulation drives the real planner, liveness and handover rules through
// seeded random histories. The API server, the kubelet, helm-controller and the
// operator's I/O are small models in memory, and time is a variable.
//
//	go test ./test/simulation                        # 2,000 histories
//	go test ./test/simulation -histories 20000       # that many of each kind
//	go test ./test/simulation -run Poison -seed 7 -v # one history, with its trace
//
// Not modelled: pins, actions other than install, upgrade and uninstall, and a
// frozen process that thaws after its Lease has been taken.
package simulation
