// Package model is the one simulated helm-controller and the one simulated kustomize-controller. It has
// their reconciles: what each writes to an object, in which order, and under which lock.
//
// Whatever takes time or lies outside the object is left to a [Host]. Package fakeflux has one that talks
// to a real API server, and the simulation has one in memory. Both are checked against test/recorded.
//
// Of Helm it leaves out remediation by uninstall, retry strategies, drift detection and valuesFrom. Of
// Kustomize it leaves out decryption, substitution, drift and the cancelling of health checks.
package model
