package placement

import (
	"strings"

	"flux-sharder/internal/release"
)

// CozystackKey is the placeholder that Cozystack's charts give a tenant's release.
const CozystackKey = "tenants"

const tenantPrefix = "tenant-"

// Cozystack reports whether releases are grouped by Cozystack's tenants.
func (g GroupBy) Cozystack() bool { return g.kind == byTenant }

// tenantOf returns the namespace of the Cozystack tenant that a release belongs to.
// A Tenant release lives in its parent's namespace and belongs to the tenant that
// it creates, whose namespace extends the parent's name unless that is the root.
func tenantOf(r *release.Release) string {
	name, named := strings.CutPrefix(r.Name, tenantPrefix)
	switch {
	case !strings.HasPrefix(r.Namespace, tenantPrefix) || !named || name == "" ||
		r.Labels.Get("apps.cozystack.io/application.kind") != "Tenant":
		return r.Namespace
	case r.Namespace == "tenant-root":
		return r.Name
	default:
		return r.Namespace + "-" + name
	}
}

// cozystackExcludes is the scope of Cozystack's own operator: tenants' releases that carry a key.
func (s *Scope) cozystackExcludes(r *release.Release) Exclusion {
	switch {
	case !strings.HasPrefix(r.Namespace, tenantPrefix):
		return NotTenants
	case r.Key == "":
		return NoKey
	default:
		return s.unselected(r)
	}
}
