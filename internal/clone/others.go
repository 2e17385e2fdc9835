package clone

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"flux-sharder/internal/events"
)

// FreeKeys returns the keys whose shards can be applied beside some Deployments, and a warning
// for each that cannot. A Deployment that a shard would simply replace is in nobody's way.
func (t *Template) FreeKeys(keys []string, deployments []appsv1.Deployment) ([]string, []events.Event) {
	var warnings []events.Event
	free := slices.Clone(keys)
	main := t.main.Deployment
	for i := range deployments {
		d := &deployments[i]
		if !existsIn(d, main.Namespace) {
			continue
		}
		c, err := t.program.Inspect(&d.Spec.Template.Spec)
		if c != nil && (d.Name == main.Name || c.Disjoint(&t.main.Controller)) {
			c = nil
		}
		free = slices.DeleteFunc(free, func(key string) bool {
			why := t.clash(key, d, c)
			if why != "" {
				warnings = append(warnings, t.program.Say.ShardLeftOut(t.program.ShardName(key), why))
			}
			return why != ""
		})
		if why := mayOverlap(c, err, keys); why != "" {
			warnings = append(warnings, t.program.Say.ShardMayOverlap(d.Name, why))
		}
	}
	return free, warnings
}

// clash says why the shard for a key cannot stand beside d, which runs c, or is "".
func (t *Template) clash(key string, d *appsv1.Deployment, c *Controller) string {
	ours := t.Deployment(key)
	switch {
	case d.Name == ours.Name && !equality.Semantic.DeepEqual(d.Spec.Selector, ours.Spec.Selector):
		return fmt.Sprintf("a Deployment of that name has another pod selector (%s), which cannot be changed",
			asSelector(d.Spec.Selector))
	case d.Name != ours.Name && c != nil && slices.Contains(c.Keys(), key):
		return fmt.Sprintf("Deployment %s already runs the key %s", d.Name, key)
	}
	return ""
}

// mayOverlap says why a controller that names no key may run one of these, or is "".
func mayOverlap(c *Controller, unreadable error, keys []string) string {
	switch {
	case unreadable != nil:
		return "its arguments cannot be read: " + strings.ReplaceAll(unreadable.Error(), "\n", "; ")
	case c != nil && len(c.Keys()) == 0 && slices.ContainsFunc(keys, c.Watches):
		return fmt.Sprintf("its selector is %q", c.SelectorText)
	}
	return ""
}
