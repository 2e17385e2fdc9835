package clone

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// deferred stands for the "$" of a reference that only the kubelet can expand.
// It tells such a reference from an escaped one, and no argument or variable
// can contain it.
const deferred = "\x00"

// environment is a container's variables, as far as its spec shows them.
type environment struct {
	// vars holds each name once, as server-side apply demands.
	vars []corev1.EnvVar
	// values holds each variable's expanded value.
	values map[string]string
}

func readEnvironment(c *corev1.Container) environment {
	env := environment{values: map[string]string{}}
	last := map[string]int{}
	for i, v := range c.Env {
		last[v.Name] = i
		if len(c.EnvFrom) == 0 && !slices.Contains(apiServerVariables, v.Name) {
			// A reference to a later variable stays as it is written.
			env.values[v.Name] = "$(" + v.Name + ")"
		}
	}
	repeats := len(last) < len(c.Env)
	for i, v := range c.Env {
		name := v.Name
		shadowed := last[v.Name] != i
		if v.ValueFrom != nil {
			if shadowed {
				v.Name += "_" + strconv.Itoa(i)
			}
			env.values[name] = deferred + "(" + v.Name + ")"
			env.vars = append(env.vars, *v.DeepCopy())
			continue
		}
		env.values[name] = env.expand(v.Value)
		if repeats {
			v.Value = escape(env.values[name])
		}
		if !shadowed {
			env.vars = append(env.vars, v)
		}
	}
	return env
}

// expand replaces $(NAME) and $$ as the kubelet does, and marks the references
// whose value the spec does not show as deferred.
func (e environment) expand(s string) string {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(s, "$")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		name, after, closed := strings.Cut(rest, ")")
		if !strings.HasPrefix(rest, "(") || !closed {
			out.WriteByte('$')
			s = strings.TrimPrefix(rest, "$")
			continue
		}
		value, known := e.values[name[1:]]
		if !known {
			value = deferred + name + ")"
		}
		out.WriteString(value)
		s = after
	}
}

// inNamespace resolves the deferred references to the pod's own namespace.
func (e environment) inNamespace(s, namespace string) string {
	for _, v := range e.vars {
		if from := v.ValueFrom; from != nil && from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace" {
			s = strings.ReplaceAll(s, deferred+"("+v.Name+")", namespace)
		}
	}
	return s
}

func variableIndex(vars []corev1.EnvVar, name string) int {
	return slices.IndexFunc(vars, func(v corev1.EnvVar) bool { return v.Name == name })
}

// escape is the inverse of expand: it returns what to write into a pod spec.
func escape(s string) string {
	var out strings.Builder
	for i := range len(s) {
		if s[i] == '$' && i+1 < len(s) && strings.ContainsAny(s[i+1:i+2], "$("+deferred) {
			out.WriteByte('$')
		}
		out.WriteByte(s[i])
	}
	return display(out.String())
}

// display returns an expanded string for people to read.
func display(s string) string { return strings.ReplaceAll(s, deferred, "$") }

func isDeferred(s string) bool { return strings.Contains(s, deferred) }
