// Package fakeflux simulates the parts of a Flux cluster that a bare control plane lacks.
//
// A [Kubelet] plays the Deployment controller and the kubelet for every Deployment that runs
// helm-controller or kustomize-controller. What it runs in their pods depends on its [Mode]: a simulated controller,
// only that controller's leader election, or a real binary.
//
// The simulated controllers are those of package model. They deploy nothing, and keep what they would have
// deployed in a [Storage] that records every [Action] and every [Harm]. A release's [Values] say how its actions
// behave. For a Kustomization, the [Commit] that was last published for its source does. A [Fault] breaks a pod.
//
// Each pod has a loopback address of its own, and serves the gauges of its workers there.
//
// A container whose pod is deleted or evicted gets SIGTERM at once, unless it has a preStop hook. The hook is
// simulated, whatever its command: the process keeps its Lease and works on until none of its workers is busy, or the
// grace period is nearly over. The process of a pod that is deleted with no grace period is killed.
//
// Releases are named "namespace/name" throughout, and Kustomizations "kustomization/namespace/name".
package fakeflux
