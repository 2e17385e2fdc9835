// Package cozystack is all that is known of that distribution, and of its own flux-shard-operator.
package cozystack

import (
	"slices"
	"strings"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
)

const (
	tenantPrefix = "tenant-"
	// legacyShard is the one Deployment that ran all tenants before that operator.
	legacyShard = "flux-tenants"
	// The values are in JSON output and stay as they are.
	noTenant placement.Exclusion = "NoTenant"
	noKey    placement.Exclusion = "NoKey"
)

// Profile is --group-by=cozystack: the groups and the scope of that operator.
var Profile = &placement.Profile{
	Name:     "cozystack",
	Group:    tenantOf,
	Excludes: excludes,
	Phrases: map[placement.Exclusion]string{
		noTenant: "belongs to the platform and to no tenant",
		noKey:    "is a tenant's and has no key",
	},
	// Its webhook turned its charts' placeholder into a shard's key after helm-controller had been recorded as the writer.
	NoPinsBy: helm.Controller,
	// It looks there first for a tenant's shard, so that going back to it moves nothing.
	NamespaceLabel: "internal.cozystack.io/flux-shard",
}

// Operator describes Cozystack's own operator.
var Operator = inventory.Rival{
	Name:    "Cozystack's flux-shard-operator",
	Lease:   "flux-shard-operator.cozystack.io",
	Webhook: "flux-shard-operator",
	Fix:     "take it out of the platform bundle and remove it, as docs/migration.md describes",
}

// tenantOf returns the namespace of the tenant that a release belongs to.
// A Tenant release lives in its parent's namespace and belongs to the tenant that
// it creates, whose namespace extends the parent's name unless that is the root.
func tenantOf(o *object.Object) string {
	name, named := strings.CutPrefix(o.Name, tenantPrefix)
	isTenant := named && name != "" && o.Labels.Get("apps.cozystack.io/application.kind") == "Tenant"
	switch {
	case !strings.HasPrefix(o.Namespace, tenantPrefix) || !isTenant:
		return o.Namespace
	case o.Namespace == "tenant-root":
		return o.Name
	default:
		return o.Namespace + "-" + name
	}
}

// excludes leaves in scope the tenants' releases that carry a key.
func excludes(o *object.Object) placement.Exclusion {
	switch {
	case !strings.HasPrefix(o.Namespace, tenantPrefix):
		return noTenant
	case o.Key == object.MainKey:
		return noKey
	default:
		return ""
	}
}

// Adjust makes settings give way to that operator and, if they group by the Profile, take on the rest of its ways.
func Adjust(s *fleet.Settings) {
	s.Rivals = append(s.Rivals, Operator)
	if s.Policy.GroupBy.Profile != Profile {
		return
	}
	s.LegacyShard = legacyShard
	// That operator reads a negative threshold as never.
	s.Policy.Threshold = max(s.Policy.Threshold, 0)
	s.Policy.AdoptKeys = append(slices.Clone(s.Policy.AdoptKeys), "tenants")
}
