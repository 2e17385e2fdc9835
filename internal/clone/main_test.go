package clone

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

func deployment(name, image string, args ...string) appsv1.Deployment {
	d := appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name}}
	d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "manager", Image: image, Args: args}}
	return d
}

func inspect(t *testing.T, args ...string) *Controller {
	t.Helper()
	d := deployment("main", program, args...)
	c, err := helmController.Inspect(&d.Spec.Template.Spec)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestUnsetFlagsHaveHelmControllersDefaults(t *testing.T) {
	got := inspect(t)
	expect(t, true, got.Selector.Empty())
	got.Selector = nil
	expect(t, &Controller{
		Container: "manager", Image: program, AllNamespaces: true, Workers: 4, MetricsPort: 8080,
		LeaseName: helmController.LeaseName(""), Timing: timing.Lease{Duration: 35 * time.Second, Retry: 5 * time.Second},
	}, got)
}

func TestHelmControllerIsRecognisedBehindMirrors(t *testing.T) {
	for _, tc := range []struct {
		name, image string
		want        bool
	}{
		{"manager", "registry.example.org:5000/a/b/helm-controller:v1.6.0", true},
		{"manager", "ghcr.io/fluxcd/helm-controller@sha256:abc", true},
		{"manager", "vendor.example.org/flux-helm-controller-fips:1.6", true},
		{"helm-controller", "registry.example.org/hc:1", true},
		{"manager", "registry.example.org/helm-controller/exporter:1", false},
		{"manager", "ghcr.io/fluxcd/source-controller:v1.8.0", false},
	} {
		c, err := helmController.Inspect(&corev1.PodSpec{Containers: []corev1.Container{{Name: tc.name, Image: tc.image}}})
		if err != nil || (c != nil) != tc.want {
			t.Errorf("%s %s: %+v, %v", tc.name, tc.image, c, err)
		}
	}
}

func TestSelectorIsJudgedByWhatItMatches(t *testing.T) {
	for _, tc := range []struct{ selector, watches, keys string }{
		{"", "none shard0 shard1", ""},
		{"team=a", "none shard0 shard1", ""},
		{"!KEY", "none", ""},
		{"team=a,!KEY", "none", ""},
		{"KEY", "shard0 shard1", ""},
		{"KEY notin (shard0)", "none shard1", ""},
		{"KEY==shard1", "shard1", "shard1"},
		{"KEY in (x, shard0),team=a", "shard0", "shard0 x"},
	} {
		t.Run(tc.selector, func(t *testing.T) {
			c := inspect(t, "--watch-label-selector", strings.ReplaceAll(tc.selector, "KEY", object.KeyLabel))
			var watches []string
			for _, key := range []string{"none", "shard0", "shard1"} {
				if c.Watches(strings.TrimPrefix(key, "none")) {
					watches = append(watches, key)
				}
			}
			expect(t, strings.Fields(tc.watches), watches)
			expect(t, strings.Fields(tc.keys), c.Keys())
		})
	}
}

func TestMainIsTheOneControllerThatIsNoShard(t *testing.T) {
	main, second := deployment("main", program), deployment("second", program)
	byHand := deployment("by-hand", program, "--watch-label-selector="+object.Selector("a"))
	labelled, annotated, ours, elsewhere, leaving := second, second, second, second, second
	labelled.Labels = map[string]string{RoleLabel: "shard"}
	annotated.Annotations = map[string]string{RoleLabel: "shard"}
	ours.Labels = map[string]string{ManagedByLabel: object.Manager}
	elsewhere.Namespace = "other"
	leaving.DeletionTimestamp = &metav1.Time{}
	type list = []appsv1.Deployment
	for name, tc := range map[string]struct {
		deployments list
		named, want string
	}{
		"among shards":     {list{byHand, labelled, annotated, ours, elsewhere, leaving, main, deployment("web", "nginx")}, "", "main"},
		"named":            {list{main, second}, "second", "second"},
		"none":             {list{byHand}, "", "NoSource"},
		"named is missing": {list{main}, "second", "NoSource"},
		"two":              {list{main, second}, "", "ManySources"},
		"named is a shard": {list{main, byHand}, "by-hand", "UnreadableSource"},
		"unreadable":       {list{deployment("main", program, "--concurrent=x")}, "", "UnreadableSource"},
	} {
		t.Run(name, func(t *testing.T) {
			m, problems := helmController.FindMain(tc.deployments, "flux-system", tc.named)
			got := reasons(problems)
			if m != nil {
				got = append(got, m.Deployment.Name)
			}
			expect(t, []string{tc.want}, got)
		})
	}
}

func TestOnlyPlainlyOldTagsAreRefused(t *testing.T) {
	for suffix, want := range map[string]string{
		":v0.37.4": "TooOld", ":0.9": "TooOld", ":v0.37.4-fips@sha256:abc": "TooOld",
		":v1.0.1": "NoCrossShardDependsOn",
		":v1.1.0": "", ":v10.0.0": "", "@sha256:0123": "", ":latest": "", ":0a1b2c3": "", ":v0.0.0-dev": "", "": "",
	} {
		t.Run(suffix, func(t *testing.T) {
			m := (&install{Deployment: deployment("main", "mirror.example.org:5000/helm-controller"+suffix)}).main(t)
			expect(t, strings.Fields(want), reasons(append(m.CheckVersion(), m.Warnings(Options{})...)))
		})
	}
}

func TestSelectorFixRemovesTheOverlap(t *testing.T) {
	keys := []string{"shard0", "shard1"}
	for name, tc := range map[string]struct {
		command, args []string
		overlap, want string
	}{
		"no args":               {nil, nil, "shard0, shard1", "!KEY"},
		"other requirements":    {nil, []string{"--watch-label-selector", "team in (a,b)"}, "shard0, shard1", "team in (a,b),!KEY"},
		"too few keys":          {nil, []string{"--watch-label-selector=" + object.KeyLabel + " notin (shard0)"}, "of shard1;", "!KEY"},
		"terminator in args":    {[]string{program}, []string{"--log-level=info", "--", "x"}, "shard0", "!KEY"},
		"terminator in command": {[]string{"tini", "--", program, "--"}, []string{"x"}, "shard0", "!KEY"},
	} {
		t.Run(name, func(t *testing.T) {
			in := load(t, "aio")
			in.Labels = nil // no tool owns it
			in.helm().Command, in.helm().Args = tc.command, tc.args
			problems := in.main(t).CheckSelector(keys)
			if len(problems) != 1 || !strings.Contains(problems[0].Message, "--watch-label-selector") || !strings.Contains(problems[0].Message, tc.overlap) {
				t.Fatalf("problems: %v", problems)
			}
			fixed := applyFix(t, in, problems[0].Fix).main(t)
			expect(t, strings.ReplaceAll(tc.want, "KEY", object.KeyLabel), fixed.SelectorText)
			expect(t, nil, fixed.CheckSelector(keys))
		})
	}
}

func applyFix(t *testing.T, in *install, command string) *install {
	t.Helper()
	words := strings.Split(command, "'")
	if len(words) != 3 || words[0] != "kubectl -n flux-system patch deployment flux --type=json -p " {
		t.Fatalf("fix: %s", command)
	}
	patch, err := jsonpatch.DecodePatch([]byte(words[1]))
	if err != nil {
		t.Fatal(err)
	}
	doc, err := json.Marshal(in.Deployment)
	if err != nil {
		t.Fatal(err)
	}
	if doc, err = patch.Apply(doc); err != nil {
		t.Fatal(err)
	}
	return &install{Deployment: parse[appsv1.Deployment](t, string(doc))}
}

func TestWarningsNameWhatShardsMayLack(t *testing.T) {
	for want, change := range map[string]func(*install){
		"":                   func(*install) {},
		"HiddenSetting":      func(in *install) { in.addArgs("--events-addr=$(FROM_SECRET)") },
		"NarrowedToleration": func(in *install) { in.pod().Tolerations = []corev1.Toleration{{Operator: "Exists"}} },
		"SharedVolume":       func(in *install) { in.helm().VolumeMounts[0].Name = "cache" },
		"DroppedContainer": func(in *install) {
			in.pod().Containers = append(in.pod().Containers, corev1.Container{Name: "token", VolumeMounts: in.helm().VolumeMounts})
		},
	} {
		t.Run(want, func(t *testing.T) {
			in := load(t, "aio")
			change(in)
			expect(t, strings.Fields(want), reasons(in.warnings(t)))
		})
	}
}
