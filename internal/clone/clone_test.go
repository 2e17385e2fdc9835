package clone

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"flux-sharder/internal/object"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

var fixtures = map[string][]string{
	"aio": {"aio"}, "aio-services": {"aio", "aio-services"}, "standard": {"standard"}, "hardened": {"hardened"},
}

func TestShardsMatchTheGoldenFiles(t *testing.T) {
	for name, files := range fixtures {
		t.Run(name, func(t *testing.T) {
			template := load(t, files...).clone(t)
			got, err := yaml.Marshal(map[string]any{"addresses": template.Addresses, "deployment": template.Deployment("shard1"), "service": template.Service})
			if err != nil {
				t.Fatal(err)
			}
			if *update {
				if err := os.WriteFile(filepath.Join("testdata", name+".golden.yaml"), got, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			expect(t, readFile(t, name+".golden.yaml"), string(got))
		})
	}
}

func TestCloningLeavesItsInputAlone(t *testing.T) {
	for _, files := range fixtures {
		in := load(t, files...)
		m := in.main(t)
		template, _ := Clone(m, in.around, Options{Resources: parse[corev1.ResourceRequirements](t, "limits: {memory: 2Gi}")})
		m.Warnings(Options{})
		template.Differences()
		template.Deployment("shard0").Spec.Template.Spec.Containers[0].Args[0] = "changed"
		expect(t, &in.Deployment, m.Deployment)
		expect(t, load(t, files...).around, in.around)
		expect(t, false, slices.Contains(template.Deployment("shard0").Spec.Template.Spec.Containers[0].Args, "changed"))
	}
}

func TestShardWatchesOnlyItsKeyAndElects(t *testing.T) {
	for _, files := range fixtures {
		in := load(t, files...)
		in.opts.Concurrent = 11
		d := in.clone(t).Deployment("shard7")
		c, err := helmController.Inspect(&d.Spec.Template.Spec)
		if err != nil {
			t.Fatal(err)
		}
		expect(t, []any{true, object.Selector("shard7"), 11, true}, []any{helmController.IsShard(d), c.SelectorText, c.Workers, c.LeaderElection})
		expect(t, map[string]string{nameLabel: "helm-controller-shard7"}, d.Spec.Selector.MatchLabels)
	}
}

func TestRevisionChangesExactlyWhenShardsMustRoll(t *testing.T) {
	before := load(t, "aio").clone(t)
	for name, tc := range map[string]struct {
		change func(*install)
		rolls  bool
	}{
		"image":                      {func(in *install) { in.helm().Image += "-fips" }, true},
		"workers":                    {func(in *install) { in.opts.Concurrent = 2 }, true},
		"rollout restart":            {func(in *install) { in.Spec.Template.Annotations["kubectl.kubernetes.io/restartedAt"] = "now" }, true},
		"another container":          {func(in *install) { in.pod().Containers[0].Image += "-fips" }, false},
		"main controller's selector": {func(in *install) { in.addArgs("--watch-label-selector=") }, false},
		"main controller's replicas": {func(in *install) { in.Spec.Replicas = new(int32(0)) }, false},
		"Deployment label":           {func(in *install) { in.Labels["team"] = "other" }, false},
		"our own Service":            {func(in *install) { in.around.Services = []corev1.Service{*before.Service} }, false},
	} {
		t.Run(name, func(t *testing.T) {
			in := load(t, "aio")
			tc.change(in)
			after := in.clone(t)
			expect(t, tc.rolls, after.Revision != before.Revision)
			expect(t, after.Revision, after.Deployment("shard5").Annotations[RevisionAnnotation])
			expect(t, before.Service, after.Service)
		})
	}
}

func TestEveryObstacleIsReported(t *testing.T) {
	in := load(t, "aio")
	in.pod().Containers[0].Args[0] = "--storage-addr=127.0.0.1:9790"
	in.addArgs("--events-addr=http://[::1]:1234")
	in.helm().Env = append(in.helm().Env, corev1.EnvVar{Name: "https_proxy", Value: "http://localhost:3128"})
	in.opts.Resources = parse[corev1.ResourceRequirements](t, "{requests: {memory: 2Gi}, limits: {cpu: 10m}}")
	in.Spec.Selector = parse[*metav1.LabelSelector](t, "matchExpressions: [{key: app.kubernetes.io/name, operator: Exists}]")
	template, problems := Clone(in.main(t), in.around, in.opts)
	expect(t, true, template == nil)
	expect(t, []string{
		"UnreachableAddress", "UnreachableAddress", "UnreachableAddress",
		"RequestAboveLimit", "RequestAboveLimit", "SelectsShards",
	}, reasons(problems))
}

func TestNoSelectorOfTheInstallMatchesAShard(t *testing.T) {
	type set = map[string]string
	for name, tc := range map[string]struct {
		selector, service set
		dropped           string
	}{
		"Deployment on a label we set": {set{partOfLabel: "flux"}, nil, partOfLabel},
		"Service on a label we set":    {set{"app": "x"}, set{partOfLabel: "flux"}, partOfLabel},
		"Service on an inherited one":  {set{"app": "x"}, set{partOfLabel: "flux", "tier": "gitops"}, "tier"},
		"Service meant for shards":     {set{"app": "x"}, set{partOfLabel: "flux", RoleLabel: "shard"}, ""},
		"identity label in selector":   {set{"app": "x", identityLabels[0]: "true"}, nil, ""},
	} {
		t.Run(name, func(t *testing.T) {
			in := load(t, "standard")
			in.Spec.Selector.MatchLabels = tc.selector
			in.Spec.Template.Labels = set{"tier": "gitops", identityLabels[0]: "true"}
			in.around.Services[0].Spec.Selector = tc.service
			want := set{nameLabel: "helm-controller-shard0", partOfLabel: "flux", RoleLabel: "shard", ManagedByLabel: object.Manager, "tier": "gitops", identityLabels[0]: "true"}
			delete(want, tc.dropped)
			expect(t, want, in.shardPod(t).Labels)
		})
	}
}
