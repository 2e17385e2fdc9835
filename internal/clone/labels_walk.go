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

// visit notes the findings under a path, and returns the value without them.
// reaches says whether a selector there can match in Flux's namespace.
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

// holdsLabels reports whether the name of the field at a path says that it selects by labels.
func (w *walk) holdsLabels(path string) bool {
	return inSelector.MatchString(path) || w.isPolicy && inLabels.MatchString(path)
}

func (w *walk) visitFields(path string, fields map[string]any, reaches bool) any {
	if terms := termsOf(fields, w.holdsLabels(path)); len(terms) > 0 {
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
	selectsMain := true
	selectsShard := true
	var dropped []string
	for _, t := range terms {
		switch {
		case t.key == ciliumNamespace:
			reaches = t.matches(labels.Set{t.key: w.namespace})
		case strings.HasPrefix(t.key, "io.cilium."):
			// Such a label is of the namespace or the account, and is the same for both pods.
			reaches = reaches || strings.Contains(t.key, "namespace")
		default:
			onMain := t.matches(w.main)
			onShard := t.matches(w.shard)
			selectsMain = selectsMain && onMain
			selectsShard = selectsShard && onShard
			// A term that asks for a shard's own value is meant for shards.
			if onMain != onShard && w.main.Has(t.key) && (onMain || t.negated) {
				dropped = append(dropped, t.key+"="+w.main[t.key])
			}
		}
	}
	if !reaches || selectsMain == selectsShard {
		return false
	}
	return w.note(path, dropped, selectsShard)
}

// note records a selector that uses dropped labels or is meant for shards, and reports whether it did.
func (w *walk) note(path string, dropped []string, forShards bool) bool {
	if len(dropped) == 0 && !forShards {
		return false
	}
	w.findings = append(w.findings, finding{path: path, dropped: dropped})
	return true
}

// readText reports whether an expression, such as Calico's or one in CEL, names a label that tells the pods apart.
// It does not evaluate the expression.
func (w *walk) readText(path, text string) bool {
	if !w.holdsLabels(path) && !strings.Contains(text, "metadata.labels") {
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
	testsKey := regexp.MustCompile(`has\(\s*([\w.]*labels\.)?` + quoted + `\s*\)|['"]` + quoted + `['"] in `)
	return text == key || testsKey.MatchString(text)
}

// namesValue reports whether text has a label's key together with its value, or with a part of that.
func namesValue(text, key, value string) bool {
	comparesPart := regexp.MustCompile(regexp.QuoteMeta(key) + `\s+(?:starts\s*with|ends\s*with|contains)\s*['"]([^'"]*)`)
	for _, part := range comparesPart.FindAllStringSubmatch(text, -1) {
		if strings.Contains(value, part[1]) {
			return true
		}
	}
	return hasWord(text, key) && hasWord(text, value)
}

func hasWord(text, word string) bool {
	pattern := regexp.MustCompile(`(^|[^\w/-])` + regexp.QuoteMeta(word) + `($|[^\w./-])`)
	return pattern.MatchString(text)
}

// term is one requirement of a selector. Its values may have the wildcards * and ?.
// Without any value it asks for the key alone.
type term struct {
	key     string
	values  []string
	negated bool
}

var wildcards = strings.NewReplacer(`\*`, ".*", `\?`, ".")

func (t term) matches(set labels.Set) bool {
	found := set.Has(t.key) && t.allows(set[t.key])
	return found != t.negated
}

// allows reports whether a value is among the term's, whether or not the term is negated.
func (t term) allows(value string) bool {
	for _, pattern := range t.values {
		expression := "^" + wildcards.Replace(regexp.QuoteMeta(pattern)) + "$"
		// A pattern that is not UTF-8 does not compile, and matches nothing.
		if matched, _ := regexp.MatchString(expression, value); matched {
			return true
		}
	}
	return len(t.values) == 0
}

// termsOf reads a label selector or, if plain, a map of labels.
func termsOf(fields map[string]any, plain bool) []term {
	equal, _ := fields["matchLabels"].(map[string]any)
	expressions, _ := fields["matchExpressions"].([]any)
	if plain && equal == nil && expressions == nil && isFlat(fields) {
		equal = fields
	}
	keyOf := func(key any) string {
		return kyvernoAnchor.ReplaceAllString(ciliumSource.ReplaceAllString(fmt.Sprint(key), ""), "$1")
	}
	var terms []term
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
