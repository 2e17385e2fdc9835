// Package shard turns the Deployment that runs Flux's helm-controller, the
// source, into shard Deployments and the Service that they may need. It takes
// values and returns values: it has no API client and no clock, and never
// changes its arguments.
package shard

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
)

const (
	// KeyLabel says which shard runs a HelmRelease.
	KeyLabel = "sharding.fluxcd.io/key"
	// RoleLabel marks a shard, as a label and as an annotation.
	RoleLabel = "sharding.fluxcd.io/role"
	// ManagedByLabel has the value Manager on all that flux-sharder creates.
	ManagedByLabel = "app.kubernetes.io/managed-by"
	// Manager is the value of ManagedByLabel, and the field manager.
	Manager = "flux-sharder"
	// RevisionAnnotation holds Template.Revision on a shard's Deployment.
	RevisionAnnotation = "flux-sharder/revision"
	// ServiceName names the Service through which shards reach the source's pod.
	ServiceName = "flux-sharder-source"
	// Max is the most shards.
	Max = 128
)

const (
	program     = "helm-controller"
	keyPrefix   = "shard"
	roleShard   = "shard"
	nameLabel   = "app.kubernetes.io/name"
	partOfLabel = "app.kubernetes.io/part-of"
)

// Key returns the value of KeyLabel on the releases of shard i.
func Key(i int) string { return keyPrefix + strconv.Itoa(i) }

// Index is the inverse of Key. It accepts only what Key returns for a
// non-negative int, also above Max, and does not allocate.
func Index(key string) (int, bool) {
	const maxInt = int(^uint(0) >> 1)
	digits, ok := strings.CutPrefix(key, keyPrefix)
	if !ok || digits == "" || (digits[0] == '0' && len(digits) > 1) {
		return 0, false
	}
	n := 0
	for _, r := range digits {
		d := int(r - '0')
		if d < 0 || d > 9 || n > (maxInt-d)/10 {
			return 0, false
		}
		n = n*10 + d
	}
	return n, true
}

// Name returns the name of shard i's Deployment.
func Name(i int) string { return program + "-" + Key(i) }

// Selector returns the --watch-label-selector of the shard with this key.
func Selector(key string) string { return KeyLabel + "=" + key }

// LeaseName returns the Lease that a helm-controller with this
// --watch-label-selector elects on. It depends on the selector's exact text.
func LeaseName(selector string) string {
	const base = program + "-leader-election"
	if selector == "" {
		return base
	}
	sum := sha256.Sum256([]byte(selector))
	return base + "-" + hex.EncodeToString(sum[:4])
}

// KeyOfName returns the key of the shard whose Deployment has this name.
func KeyOfName(name string) (string, bool) {
	key, cut := strings.CutPrefix(name, "helm-controller-")
	if _, ok := Index(key); !cut || !ok {
		return "", false
	}
	return key, true
}
