package clone

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// parseSelector goes through metav1.LabelSelector as the controller does,
// which rejects some of what labels.Parse accepts, such as "a!=b".
func parseSelector(text string) (labels.Selector, error) {
	parsed, err := metav1.ParseToLabelSelector(text)
	if err != nil {
		return nil, err
	}
	return metav1.LabelSelectorAsSelector(parsed)
}

// Watches reports whether the selector could match an object with this key,
// where "" means no key label. It judges only the requirements on object.KeyLabel.
func (c *Controller) Watches(key string) bool {
	set := labels.Set{}
	if key != "" {
		set[object.KeyLabel] = key
	}
	for _, r := range c.requirements() {
		if r.Key() == object.KeyLabel && !r.Matches(set) {
			return false
		}
	}
	return true
}

// Keys returns the keys that the selector names with = or in, sorted.
func (c *Controller) Keys() []string {
	var keys []string
	for _, r := range c.requirements() {
		op := r.Operator()
		namesValues := op == selection.Equals || op == selection.DoubleEquals || op == selection.In
		if r.Key() == object.KeyLabel && namesValues {
			keys = append(keys, r.ValuesUnsorted()...)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// OtherRequirements returns what the selector asks of labels other than the key.
func (c *Controller) OtherRequirements() labels.Requirements {
	return slices.DeleteFunc(slices.Clone(c.requirements()), func(r labels.Requirement) bool { return r.Key() == object.KeyLabel })
}

func (c *Controller) requirements() labels.Requirements {
	if c.Selector == nil {
		return nil
	}
	requirements, _ := c.Selector.Requirements()
	return requirements
}

// Disjoint reports whether no object can match both selectors, whatever its key.
func (c *Controller) Disjoint(other *Controller) bool {
	byLabel := map[string]labels.Requirements{}
	for _, r := range slices.Concat(c.OtherRequirements(), other.OtherRequirements()) {
		byLabel[r.Key()] = append(byLabel[r.Key()], r)
	}
	for name, all := range byLabel {
		// A label is absent, has a value that is named, or has one that is not.
		cases := []labels.Set{{}, {name: "no label has this value"}}
		for _, r := range all {
			for _, value := range r.ValuesUnsorted() {
				cases = append(cases, labels.Set{name: value})
			}
		}
		both := labels.NewSelector().Add(all...)
		if !slices.ContainsFunc(cases, func(set labels.Set) bool { return both.Matches(set) }) {
			return true
		}
	}
	return false
}

// selectorWith returns the selector's other terms, followed by one on the key.
func (c *Controller) selectorWith(term string) string {
	var terms []string
	for _, r := range c.OtherRequirements() {
		terms = append(terms, r.String())
	}
	// Terms on one label come in no fixed order, and a Lease's name depends on the text.
	slices.Sort(terms)
	return strings.Join(append(terms, term), ",")
}

// ShardSelector returns the selector of this controller's shard with a key.
func (c *Controller) ShardSelector(key string) string { return c.selectorWith(object.Selector(key)) }

func (c *Controller) selectorArg(key string) string {
	return "--" + flagSelector + "=" + c.ShardSelector(key)
}

var writtenSelector = regexp.MustCompile(flagSelector + `[= ]+(?:'([^']*)'|"([^"]*)"|([^\s'";]+))`)

// Identify returns what a pod whose arguments cannot be read selects, if the name of the Lease that it holds
// proves that: the name is a hash of the selector. It tries what the pod's command shows, and the keys of a pool.
func (p *Program) Identify(pod *corev1.PodSpec, lease string, pool object.Pool) *Controller {
	container := &pod.Containers[p.controllerIndex(pod)]
	guesses := []string{"", "!" + object.KeyLabel}
	commandLine := strings.Join(slices.Concat(container.Command, container.Args), " ")
	for _, match := range writtenSelector.FindAllStringSubmatch(commandLine, -1) {
		guesses = append(guesses, match[1]+match[2]+match[3])
	}
	for i := range Max {
		guesses = append(guesses, object.Selector(pool.Key(i)))
	}
	for _, text := range guesses {
		if p.LeaseName(text) != lease {
			continue
		}
		if selector, err := parseSelector(text); err == nil {
			return &Controller{
				Container:      container.Name,
				Image:          container.Image,
				SelectorText:   text,
				Selector:       selector,
				AllNamespaces:  true,
				LeaderElection: true,
				LeaseName:      lease,
				Timing:         timing.FluxLease,
			}
		}
	}
	return nil
}

// Overrides returns the value of an --override-manager in a pod that matches a field manager, or "". Flux's controllers
// take each as a prefix, and remove from what they apply every field that such a manager has set.
func (p *Program) Overrides(pod *corev1.PodSpec, manager string) string {
	for i := range pod.Containers {
		// Any program may run in this container, so the flags that can be read are enough.
		line, _ := p.readCommandLine(&pod.Containers[i])
		for _, word := range line.flags[flagOverrideManager] {
			if _, value, _ := strings.Cut(word, "="); value != "" && strings.HasPrefix(manager, value) {
				return value
			}
		}
	}
	return ""
}
