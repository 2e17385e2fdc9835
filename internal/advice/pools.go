package advice

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"flux-sharder/internal/object"
	"flux-sharder/internal/usage"
)

// poolLabel is suggested for a group that no selector describes.
const poolLabel = "pool"

// NewPool is an entry for the file of pools.
type NewPool struct {
	Name              string `json:"name"`
	Kind              string `json:"kind"`
	Shards            int    `json:"shards"`
	NamespaceSelector string `json:"namespaceSelector,omitempty"`
	Selector          string `json:"selector,omitempty"`
	group             string
}

// weighShares offers a pool to a group that takes more than all the others together, and a worker or more.
func (j *judge) weighShares() {
	if len(j.Groups) > 0 && j.tenants() > 1 && j.Share(j.Groups[0].Seconds) > 0.5 && j.Groups[0].Seconds >= j.Seconds {
		j.offerPool(j.Groups[0])
	}
}

// offerPool passes over a group that has a pool, or that must stay with the main controller.
func (j *judge) offerPool(g *usage.Row) {
	if j.Pool != object.DefaultPool.Name() || g.Pool != object.DefaultPool || g.Movable == 0 {
		return
	}
	if slices.ContainsFunc(j.NewPools, func(p NewPool) bool { return p.group == g.Name }) {
		return
	}
	pool := NewPool{Name: j.poolName(g.Name), Kind: j.Say.Kind, Shards: 2, group: g.Name}
	labelHint := ""
	switch label, _, byLabel := strings.Cut(g.Name, "="); {
	case len(validation.IsDNS1123Label(g.Name)) == 0:
		pool.NamespaceSelector = corev1.LabelMetadataName + "=" + g.Name
	case byLabel && len(validation.IsQualifiedName(label)) == 0:
		pool.Selector = g.Name
	default:
		pool.Selector = poolLabel + "=" + pool.Name
		labelHint = j.Say.Sprintf(" No selector describes it, so give its {object}s the label %s.", pool.Selector)
	}
	j.NewPools = append(j.NewPools, pool)
	j.find("DeservesPool", "%s deserves a pool: it took %.0f%% of all worker time, or %.1f workers.%s",
		g.Name, 100*j.Share(g.Seconds), g.Seconds/j.Seconds, labelHint)
}

// poolName returns a short and valid name that no pool has.
func (j *judge) poolName(group string) string {
	const longest = 20
	name := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(group[strings.LastIndexAny(group, "/=")+1:]))
	name = strings.Trim(name[:min(len(name), longest)], "-")
	if len(validation.IsDNS1035Label(name)) > 0 || strings.HasPrefix(name, "handover") {
		name = "heavy"
	}
	free := name
	for n := 2; j.taken(free); n++ {
		free = fmt.Sprintf("%s-%d", name, n)
	}
	return free
}

func (j *judge) taken(name string) bool {
	return name == object.DefaultPool.Name() || slices.ContainsFunc(j.NewPools, func(p NewPool) bool { return p.Name == name }) ||
		slices.ContainsFunc(j.Loads, func(l *usage.Load) bool { return object.PoolOf(l.Name).Name() == name })
}
