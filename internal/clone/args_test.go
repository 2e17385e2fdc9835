package clone

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"flux-sharder/internal/object"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
)

// spell draws one of the ways to give a flag its value, after any earlier one.
func spell(t *rapid.T, name, value, overridden string) []string {
	var words []string
	if overridden != "" && rapid.Bool().Draw(t, "repeat") {
		words = spell(t, name, overridden, "")
	}
	ways := [][]string{{"--" + name + "=" + value}, {"--" + name, value}}
	switch value {
	case "true":
		ways = [][]string{ways[0], {"--" + name}, {"--" + name + "=1"}, {"--" + name, "false"}}
	case "tenant":
		ways = append(ways, []string{"--" + name, "$(ACCOUNT)"}, []string{"--" + name + "=$(ALIAS)"})
	case "8":
		ways = append(ways, []string{"--" + name + "=0x8"})
	}
	return append(words, rapid.SampledFrom(ways).Draw(t, name)...)
}

func TestEverySpellingGivesTheSameShard(t *testing.T) {
	flags := [][3]string{
		{"concurrent", "8", "2"},
		{"default-service-account", "tenant", "admin"},
		{"no-cross-namespace-refs", "true", "false"},
		{"watch-all-namespaces", "true", "false"},
		{"events-addr", "http://localhost:9690", "http://elsewhere"},
		{"watch-label-selector", "!" + object.KeyLabel, object.KeyLabel + "=shard9"},
		{"feature-gates", "OOMWatch=true", ""},
		{"from-the-future", "x", ""},
	}
	in := load(t, "aio")
	in.helm().Env = append(in.helm().Env, corev1.EnvVar{Name: "ACCOUNT", Value: "tenant"}, corev1.EnvVar{Name: "ALIAS", Value: "$(ACCOUNT)"})
	in.helm().Command, in.helm().Args = []string{program}, nil
	for _, f := range flags {
		in.addArgs("--" + f[0] + "=" + f[1])
	}
	want := in.clone(t).Deployment("shard1")

	rapid.Check(t, func(rt *rapid.T) {
		var words []string
		for _, f := range rapid.Permutation(flags).Draw(rt, "order") {
			words = append(words, spell(rt, f[0], f[1], f[2])...)
		}
		if rapid.Bool().Draw(rt, "terminator") {
			words = append(words, "--", "--concurrent=99")
		}
		cut := rapid.IntRange(0, len(words)).Draw(rt, "in command")
		in.helm().Command, in.helm().Args = slices.Concat([]string{program}, words[:cut]), words[cut:]
		if diff := cmp.Diff(want, in.clone(t).Deployment("shard1")); diff != "" {
			rt.Fatalf("%q:\n%s", words, diff)
		}
	})
}

func TestVariablesExpandAsInTheKubelet(t *testing.T) {
	env := readEnvironment(&corev1.Container{Env: []corev1.EnvVar{
		{Name: "EARLY", Value: "$(A)"}, {Name: "A", Value: "a"}, {Name: "SECRET", ValueFrom: &corev1.EnvVarSource{}},
	}})
	for written, want := range map[string]string{
		"$(A)-$(A)": "a-a", "$$(A)": "$$(A)", "$$$(A)": "$a", "$(EARLY)": "$$(A)", "$(SECRET)": "$(SECRET)",
		"$$$(SECRET)": "$$$(SECRET)", "$(UNSET)": "$(UNSET)", "a$": "a$", "a$$b": "a$b",
	} {
		expect(t, want, escape(env.expand(written)))
	}
}

func TestEscapingKeepsTheMeaning(t *testing.T) {
	env := readEnvironment(&corev1.Container{Env: []corev1.EnvVar{{Name: "A", Value: "$$"}, {Name: "B", ValueFrom: &corev1.EnvVarSource{}}}})
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOf(rapid.SampledFrom([]string{"$$", "$x", "(A)", "$(A)", "$(B)", ")"})).Draw(t, "parts")
		once := env.expand(strings.Join(parts, ""))
		if again := env.expand(escape(once)); again != once {
			t.Fatalf("%q became %q", once, again)
		}
	})
}

func TestListAndUnknownFlagsKeepEveryOccurrence(t *testing.T) {
	line, err := helmController.readCommandLine(&corev1.Container{Args: strings.Fields("--override-manager b --new-switch --override-manager=a --new=2 --new 1 --log-level --x")})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, strings.Fields("--log-level=--x --new=2 --new=1 --new-switch --override-manager=b --override-manager=a"), line.args())
}

func TestArgumentsThatCannotBeReadAreAnError(t *testing.T) {
	for i, c := range []corev1.Container{
		{Command: []string{"/bin/sh", "-c", "helm-controller --concurrent=2"}},
		{Args: []string{"--concurrent"}},
		{Args: []string{"--concurrent=many"}},
		{Args: []string{"-concurrent=2"}},
		{Args: []string{"--enable-leader-election=perhaps"}},
		{Args: []string{"--leader-election-lease-duration=35"}},
		{Args: []string{"--watch-label-selector=a in b"}},
		{Args: []string{"--watch-label-selector=a!=b"}},
		{Args: []string{"--watch-label-selector=$(FROM_SECRET)"}},
		{Args: []string{"$(MORE_FLAGS)"}},
	} {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			c.Image = program
			if got, err := helmController.Inspect(&corev1.PodSpec{Containers: []corev1.Container{c}}); got != nil || err == nil {
				t.Errorf("%q %q read as %+v", c.Command, c.Args, got)
			}
		})
	}
}
