package clone

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"flux-sharder/internal/object"
)

func withKey(text string) string { return strings.ReplaceAll(text, "KEY", object.KeyLabel) }

func TestShardKeepsTheOtherTermsOfTheSelectorInOneSpelling(t *testing.T) {
	for main, want := range map[string]string{
		"!KEY":                              "KEY=shard3",
		"KEY notin (shard3), team == a":     "team=a,KEY=shard3",
		"z,!KEY,a notin (y, x),a,!b":        "!b,a,a notin (x,y),z,KEY=shard3",
		"a,!b,!KEY,z,a notin (x,y)":         "!b,a,a notin (x,y),z,KEY=shard3",
		"team in (b,a),!KEY,tier notin (c)": "team in (a,b),tier notin (c),KEY=shard3",
	} {
		in := load(t, "standard")
		in.addArgs("--watch-label-selector=" + withKey(main))
		c, err := helmController.Inspect(&in.clone(t).Deployment("shard3").Spec.Template.Spec)
		if err != nil {
			t.Fatal(err)
		}
		expect(t, withKey(want), c.SelectorText)
	}
}

func TestSelectorsAreDisjointExactlyWhenNoLabelsMatchBoth(t *testing.T) {
	var terms []string
	for _, form := range []string{"L", "!L", "L=x", "L=y", "L=", "L in (x,y)", "L notin (x)", "L notin (x,y)"} {
		terms = append(terms, strings.ReplaceAll(form, "L", "a"), strings.ReplaceAll(form, "L", "b"))
	}
	sets := []labels.Set{{}}
	for _, name := range []string{"a", "b"} {
		for _, set := range sets {
			for _, value := range []string{"", "x", "y", "z"} {
				sets = append(sets, labels.Merge(set, labels.Set{name: value}))
			}
		}
	}
	selectors := rapid.SliceOfN(rapid.SampledFrom(terms), 0, 3)
	rapid.Check(t, func(r *rapid.T) {
		one := inspect(t, "--watch-label-selector="+strings.Join(selectors.Draw(r, "one"), ","))
		other := inspect(t, "--watch-label-selector="+strings.Join(selectors.Draw(r, "other"), ","))
		want := !slices.ContainsFunc(sets, func(set labels.Set) bool { return one.Selector.Matches(set) && other.Selector.Matches(set) })
		if one.Disjoint(other) != want || other.Disjoint(one) != want {
			r.Fatalf("disjoint: want %t", want)
		}
	})
	// A key can be changed, so it keeps nobody apart.
	expect(t, false, inspect(t, withKey("--watch-label-selector=!KEY")).Disjoint(inspect(t, withKey("--watch-label-selector=KEY=a"))))
}

func TestUnreadablePodIsIdentifiedOnlyByItsLease(t *testing.T) {
	for _, tc := range []struct {
		script, holds string
		known         bool
	}{
		{"--watch-label-selector=KEY=$SHARD", "KEY=shard9", true},
		{"--watch-label-selector 'team in (a, b)'; exit", "team in (a, b)", true},
		{"$FLAGS", "", true},
		{"$FLAGS", "!KEY", true},
		{"--watch-label-selector=KEY=shard1", "team=a", false},
	} {
		pod := &corev1.PodSpec{Containers: []corev1.Container{{Name: program, Command: []string{"sh", "-c", program + " " + withKey(tc.script)}}}}
		c := helmController.Identify(pod, helmController.LeaseName(withKey(tc.holds)), object.DefaultPool)
		if expect(t, tc.known, c != nil); c != nil {
			expect(t, withKey(tc.holds), c.SelectorText)
		}
	}
}

func TestOverrideManagerIsTakenAsAPrefix(t *testing.T) {
	for args, want := range map[string]string{
		"--override-manager=helm --override-manager flux": "flux",
		"--override-manager=helm,flux":                    "",
		"--override-manager=flux-sharder-old":             "",
		"--override-manager=":                             "",
	} {
		d := deployment("other", "kustomize-controller", strings.Fields(args)...)
		expect(t, want, helmController.Overrides(&d.Spec.Template.Spec, object.Manager))
	}
}

func TestCopyOfAShardIsTheShardForAnotherKey(t *testing.T) {
	for _, files := range fixtures {
		in := load(t, files...)
		in.addArgs(withKey("--watch-label-selector=team=a,!KEY"))
		template := in.clone(t)
		from := template.Deployment("shard1")
		from.Annotations["flux-sharder/state"], from.Spec.Replicas = "its own", new(int32(0))
		before := from.DeepCopy()
		expect(t, template.Deployment("shard4"), helmController.Copy(from, "shard4"))
		expect(t, before, from)
	}
}

func TestOnlyOurOwnShardIsCopied(t *testing.T) {
	for name, change := range map[string]func(*appsv1.Deployment){
		"another pod selector": func(d *appsv1.Deployment) { d.Spec.Selector.MatchLabels["app"] = "a" },
		"no controller":        func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = "nginx" },
		"another spelling": func(d *appsv1.Deployment) {
			d.Spec.Template.Spec.Containers[0].Args = []string{"--watch-label-selector", object.Selector("shard1")}
		},
	} {
		d := load(t, "standard").clone(t).Deployment("shard1")
		if change(d); helmController.Copy(d, "shard2") != nil {
			t.Errorf("%s: copied", name)
		}
	}
}

func TestCancellingIsTurnedOffOnlyBesidePlaceholders(t *testing.T) {
	for gates, on := range map[string]bool{"A=true": false, "A=true, GATE=true": true, "GATE=true;A=true": true, "GATE=true;GATE=false": false} {
		for _, placeholders := range []bool{false, true} {
			in := load(t, "standard")
			for list := range strings.SplitSeq(strings.ReplaceAll(gates, "GATE", cancelGate), ";") {
				in.addArgs("--feature-gates=" + list)
			}
			in.opts.Placeholders = placeholders
			expect(t, on && placeholders, slices.Equal(reasons(in.warnings(t)), []string{"FeatureOff"}))
			shard := &Main{Deployment: in.clone(t).Deployment("shard0"), program: helmController}
			expect(t, on && !placeholders, shard.Cancels(Options{Placeholders: true}))
		}
	}
}

func TestSelectorFixIsForWhoeverOwnsTheMainController(t *testing.T) {
	const inGit = "kustomize.toolkit.fluxcd.io/name: flux-system, kustomize.toolkit.fluxcd.io/namespace: gitops"
	for marks, want := range map[string]string{
		inGit: `Kustomization gitops/flux-system): {target: {kind: Deployment, name: helm-controller}, patch: '[{"op":"test"`,
		inGit + ", fluxcd.controlplane.io/name: flux":                    "spec.kustomize.patches of the FluxInstance flux: {target:",
		"resourceset.fluxcd.controlplane.io/name: a":                     "ResourceSet a",
		"helm.sh/chart: flux2-2.18.3, argocd.argoproj.io/instance: a":    "helmController.container.additionalArgs",
		"helm.toolkit.fluxcd.io/name: a, meta.helm.sh/release-name: b":   "spec.postRenderers of the HelmRelease a",
		"meta.helm.sh/release-name: b":                                   "Helm release b",
		"app.kubernetes.io/managed-by: timoni":                           "Timoni",
		"argocd.argoproj.io/tracking-id: 'a:apps/Deployment:gitops/any'": "Argo CD Application a;",
	} {
		in := load(t, "standard")
		in.Labels = parse[map[string]string](t, "{"+marks+"}")
		in.addArgs("--watch-label-selector=team=a")
		fix := in.main(t).CheckSelector([]string{"shard0"})[0].Fix
		mentions(t, fix, want, withKey("--watch-label-selector=team=a,!KEY"))
		expect(t, false, strings.Contains(fix, "kubectl"))
	}
}

func TestShardIsLeftOutWhereAnotherDeploymentHasItsNameOrKey(t *testing.T) {
	in := load(t, "standard")
	in.addArgs(withKey("--watch-label-selector=!team,!KEY"))
	template := in.clone(t)
	selecting := func(selector string) appsv1.Deployment {
		return deployment("theirs", program, "--watch-label-selector="+withKey(selector))
	}
	elsewhere := selecting("KEY=shard1")
	elsewhere.Namespace = "other"
	for name, tc := range map[string]struct {
		other         appsv1.Deployment
		free, warning string
	}{
		"rendered before":   {*template.Deployment("shard1"), "shard0 shard1", ""},
		"its name":          {deployment("helm-controller-shard1", "nginx"), "shard0", "ShardLeftOut"},
		"its key":           {selecting("KEY in (shard0,x)"), "shard1", "ShardLeftOut"},
		"other objects":     {selecting("team,KEY=shard0"), "shard0 shard1", ""},
		"another namespace": {elsewhere, "shard0 shard1", ""},
		"any key":           {selecting("tier=a"), "shard0 shard1", "ShardMayOverlap"},
		"unreadable":        {selecting("$(HIDDEN)"), "shard0 shard1", "ShardMayOverlap"},
	} {
		t.Run(name, func(t *testing.T) {
			free, warnings := template.FreeKeys([]string{"shard0", "shard1"}, []appsv1.Deployment{in.Deployment, tc.other})
			expect(t, strings.Fields(tc.free), free)
			expect(t, strings.Fields(tc.warning), reasons(warnings))
		})
	}
}
