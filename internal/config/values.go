package config

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/object"
)

// readFallback reads a delay, and returns 0 for never.
func (v *validator) readFallback(s setting) time.Duration {
	if s.text == "never" {
		return 0
	}
	after, err := time.ParseDuration(s.text)
	if err != nil || after <= 0 {
		v.reject("%s is not a delay: give one such as 5m, or never", s)
	}
	return after
}

// readSelector reads a label selector, and returns nil for an empty one.
func (v *validator) readSelector(s setting) labels.Selector {
	if strings.TrimSpace(s.text) == "" {
		return nil
	}
	selector, err := labels.Parse(s.text)
	if err != nil {
		v.reject("%s is not a label selector (%w): write one such as team=a or 'tier in (web,db)'", s, err)
		return nil
	}
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if r.Key() == object.KeyLabel {
			v.reject("%s names %s, which flux-sharder itself changes: select by other labels, or use --adopt-keys", s.name, r.Key())
		}
	}
	if label := contradictedLabel(requirements); label != "" {
		v.rejectSlip(s, "%s can match nothing, as a comma means \"and\": for either of two values write '%s in (a,b)'", s, label)
	}
	return selector
}

// contradictedLabel returns a label of which the requirements allow neither a value nor its absence, or "".
func contradictedLabel(all labels.Requirements) string {
	byLabel := map[string]labels.Requirements{}
	for _, r := range all {
		byLabel[r.Key()] = append(byLabel[r.Key()], r)
	}
	for _, label := range slices.Sorted(maps.Keys(byLabel)) {
		if !satisfiable(label, byLabel[label]) {
			return label
		}
	}
	return ""
}

// satisfiable reports whether some value of a label, or its absence, meets all requirements on it.
func satisfiable(label string, requirements labels.Requirements) bool {
	// If any value fits, one of these candidates does. No selector can name the value "any other".
	candidates := []labels.Set{{}, {label: "any other"}}
	for _, r := range requirements {
		for _, value := range r.ValuesUnsorted() {
			candidates = append(candidates, labels.Set{label: value})
			if n, err := strconv.Atoi(value); err == nil {
				candidates = append(candidates, labels.Set{label: strconv.Itoa(n - 1)}, labels.Set{label: strconv.Itoa(n + 1)})
			}
		}
	}
	selector := labels.NewSelector().Add(requirements...)
	return slices.ContainsFunc(candidates, func(set labels.Set) bool { return selector.Matches(set) })
}

// tooManyCores is the least number of cores that is taken for a number of millicores without its unit.
const tooManyCores = 100

// readQuantity reads an amount of a resource, and reports whether it is one.
func (v *validator) readQuantity(name corev1.ResourceName, s setting) (resource.Quantity, bool) {
	example := "512Mi"
	if name == corev1.ResourceCPU {
		example = "500m"
	}
	amount, err := resource.ParseQuantity(s.text)
	switch {
	case err != nil || amount.Sign() < 0:
		v.reject("%s is not a quantity: write one such as %s", s, example)
		return amount, false
	case name == corev1.ResourceCPU && amount.CmpInt64(tooManyCores) >= 0:
		v.rejectSlip(s, "%s is %d cores or more: write thousandths of a core with a small m, as in %s", s, tooManyCores, example)
	case name != corev1.ResourceCPU && amount.Sign() > 0 && amount.CmpInt64(1<<20) < 0:
		v.rejectSlip(s, "%s is less than a mebibyte: write the unit as in %s", s, example)
	}
	return amount, true
}

// withQuantity returns the list with the amount that a setting gives, if it gives one.
func (v *validator) withQuantity(list corev1.ResourceList, name corev1.ResourceName, s setting) corev1.ResourceList {
	if s.text == "" {
		return list
	}
	if list == nil {
		list = corev1.ResourceList{}
	}
	if amount, ok := v.readQuantity(name, s); ok {
		list[name] = amount
	}
	return list
}

// readResource sets the request and the limit of one resource.
func (v *validator) readResource(into *corev1.ResourceRequirements, name corev1.ResourceName, request, limit setting) {
	into.Requests = v.withQuantity(into.Requests, name, request)
	into.Limits = v.withQuantity(into.Limits, name, limit)
	if request.text == "" || limit.text == "" {
		return
	}
	if most, ok := into.Limits[name]; ok && most.Cmp(into.Requests[name]) < 0 {
		v.reject("%s=%s is above %s=%s: lower the request or raise the limit", request.name, request.text, limit.name, limit.text)
	}
}
