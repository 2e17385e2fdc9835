package clone

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// walk finds pod selectors by their form, in an object whose schema is not known.
type walk struct {
	pods
	// isPolicy means that labels count wherever they are named, and not only in a field called a selector.
	isPolicy bool
	findings []finding
}

var (
	notForPods    = regexp.MustCompile(`(?i)^(namespaces?|nodes?|service(account)?s?)(label)?(selector)?$`)
	inSelector    = regexp.MustCompile(`(?i)selectors?(\.labels)?$`)
	inLabels      = regexp.MustCompile(`(?i)labels\)?(\.key)?$`)
	ciliumSource  = regexp.MustCompile(`^(k8s|any):`)
	kyvernoAnchor = regexp.MustCompile(`^[=X^<+]?\((.*)\)$`)
)

const ciliumNamespace = "io.kubernetes.pod.namespace"

// visit notes the findings under a path, and returns the value without them. reaches says whether a selector there can match in Flux's namespace.
func (w *walk) visit(path string, value any, reaches bool) any {
	switch value := value.(type) {
	case string:
		if reaches && w.readText(path, value) {
			return nil
		}
	case []any:
		rest := make([]any, len(value))
		for i := range value {
			rest[i] = w.visit(path, value[i], reaches)
		}
		return rest
	case map[string]any:
		return w.visitFields(path, value, reaches)
	}
	return value
}

func (w *walk) visitFields(path string, fields map[string]any, reaches bool) any {
	if terms := termsOf(fields, inSelector.MatchString(path) || w.isPolicy && inLabels.MatchString(path)); len(terms) > 0 {
		if w.readTerms(path, terms, reaches) {
			return nil
		}
		return fields
	}
	if scope, given := fields["namespaceSelector"]; given {
		selector, _ := scope.(map[string]any)
		reaches = !slices.ContainsFunc(termsOf(selector, false), func(t term) bool {
			return t.key == corev1.LabelMetadataName && !t.matches(labels.Set{t.key: w.namespace})
		})
	}
	rest := maps.Clone(fields)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !notForPods.MatchString(key) {
			rest[key] = w.visit(strings.TrimPrefix(path+"."+key, "."), fields[key], reaches)
		}
	}
	return rest
}

// readTerms reports whether a selector tells the pods apart.
func (w *walk) readTerms(path string, terms []term, reaches bool) bool {
	main, shard := true, true
	var dropped []string
	for _, t := range terms {
		switch {
		case t.key == ciliumNamespace:
			reaches = t.matches(labels.Set{t.key: w.namespace})
		case strings.HasPrefix(t.key, "io.cilium."): // of the namespace or the account, and the same for both
			reaches = reaches || strings.Contains(t.key, "namespace")
		default:
			onMain, onShard := t.matches(w.main), t.matches(w.shard)
			main, shard = main && onMain, shard && onShard
			// A term that asks for a shard's own value is meant for shards.
			if onMain != onShard && w.main.Has(t.key) && (onMain || t.negated) {
				dropped = append(dropped, t.key+"="+w.main[t.key])
			}
		}
	}
	return reaches && main != shard && w.note(path, dropped, shard)
}

func (w *walk) note(path string, dropped []string, forShards bool) bool {
	if len(dropped) == 0 && !forShards {
		return false
	}
	w.findings = append(w.findings, finding{path, dropped})
	return true
}

// readText reports whether an expression, such as Calico's or one in CEL, names a label that tells the pods apart. It does not evaluate it.
func (w *walk) readText(path, text string) bool {
	if !inSelector.MatchString(path) && (!w.isPolicy || !inLabels.MatchString(path)) && !strings.Contains(text, "metadata.labels") {
		return false
	}
	if strings.Contains(text, RoleLabel) {
		return w.note(path, nil, true)
	}
	dropped := slices.DeleteFunc(droppedLabels(w.main, w.shard), func(label string) bool {
		key, value, _ := strings.Cut(label, "=")
		return !namesValue(text, key, value) && (w.shard.Has(key) || !asksForKey(text, key))
	})
	return w.note(path, dropped, false)
}

// asksForKey reports whether text tests that a label is there, whatever its value.
func asksForKey(text, key string) bool {
	quoted := regexp.QuoteMeta(key)
	return text == key || regexp.MustCompile(`has\(\s*([\w.]*labels\.)?`+quoted+`\s*\)|['"]`+quoted+`['"] in `).MatchString(text)
}

// namesValue reports whether text has a label's key together with its value, or with a part of that.
func namesValue(text, key, value string) bool {
	word := func(s string) string { return `(^|[^\w/-])` + regexp.QuoteMeta(s) + `($|[^\w./-])` }
	has := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(text) }
	quoted := regexp.QuoteMeta(key)
	for _, part := range regexp.MustCompile(quoted+`\s+(?:starts\s*with|ends\s*with|contains)\s*['"]([^'"]*)`).FindAllStringSubmatch(text, -1) {
		if strings.Contains(value, part[1]) {
			return true
		}
	}
	return has(word(key)) && has(word(value))
}

// term is one requirement of a selector. Its values may have the wildcards * and ?, and without any it asks for the key alone.
type term struct {
	key     string
	values  []string
	negated bool
}

var wildcards = strings.NewReplacer(`\*`, ".*", `\?`, ".")

func (t term) matches(set labels.Set) bool {
	return t.negated != (set.Has(t.key) && (len(t.values) == 0 || slices.ContainsFunc(t.values, func(pattern string) bool {
		matched, _ := regexp.MatchString("^"+wildcards.Replace(regexp.QuoteMeta(pattern))+"$", set[t.key]) // false unless it is UTF-8
		return matched
	})))
}

// termsOf reads a label selector or, if plain, a map of labels.
func termsOf(fields map[string]any, plain bool) (terms []term) {
	equal, _ := fields["matchLabels"].(map[string]any)
	expressions, _ := fields["matchExpressions"].([]any)
	if plain && equal == nil && expressions == nil && isFlat(fields) {
		equal = fields
	}
	keyOf := func(key any) string {
		return kyvernoAnchor.ReplaceAllString(ciliumSource.ReplaceAllString(fmt.Sprint(key), ""), "$1")
	}
	for _, key := range slices.Sorted(maps.Keys(equal)) {
		terms = append(terms, term{key: keyOf(key), values: []string{fmt.Sprint(equal[key])}})
	}
	for _, item := range expressions {
		e, _ := item.(map[string]any)
		values, _ := e["values"].([]any)
		t := term{key: keyOf(e["key"]), negated: strings.Contains(fmt.Sprint(e["operator"]), "Not")}
		for _, value := range values {
			t.values = append(t.values, fmt.Sprint(value))
		}
		terms = append(terms, t)
	}
	return terms
}

// isFlat reports whether fields can be labels, and are no description of one, which has a field "key".
func isFlat(fields map[string]any) bool {
	for key, value := range fields {
		if _, text := value.(string); !text || key == "key" {
			return false
		}
	}
	return true
}
