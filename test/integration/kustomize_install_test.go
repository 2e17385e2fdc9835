package integration_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/report"
	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

func TestMissingSelectorBlocksKustomizationsAloneAndPlanPrintsThePatch(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly(), lab.KustomizeFlag("watch-label-selector", ""))
	release, app := l.CreateRelease("tenant/app"), l.CreateKustomization("tenant/app", fakeflux.Commit{})
	operator := l.Operator("--shards=1", "--kustomize-shards=1")
	l.WaitPlaced(release)
	awaitMetric(l, operator, "flux_sharder_kustomize_blocked", 1)
	expectStay(l, "", app)
	lab.ExpectEqual(t, "shards", 0, len(l.KustomizeShards()))

	args := []string{"plan", "--shards=1", "--kustomize-shards=1"}
	plan, text := readJSON[report.Plans](l, args...), l.CLI(args...)
	lab.ExpectEqual(t, "blocked", []bool{false, true}, []bool{plan.Blocked, plan.Kustomizations.Blocked})
	lab.ExpectEqual(t, "exit code", 3, text.Code)
	lab.ExpectMentions(t, text.Stdout, plan.Kustomizations.Problems[0].Fix)
	runPrintedPatch(t, l, plan.Kustomizations.Problems[0].Fix)
	l.WaitKey(app, "shard0")
}

func TestStatusAndDrainOfReleasesGoOnBesideAKindThatIsInTrouble(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly(), lab.Standard(), lab.Kustomize())
	release, app := l.CreateRelease("tenant/app"), l.CreateKustomization("tenant/app", fakeflux.Commit{})
	operator := startKustomizeShards(l, 1, "--shards=1")
	l.WaitKey(release, "shard0")
	l.WaitKey(app, "shard0")
	operator.Stop()
	l.EditDeployment(l.KustomizeMainName, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) })

	lab.ExpectEqual(t, "the exit code and the key after an uninstall's drain", []any{3, "shard0"}, []any{l.CLI("drain", "--all", "--uninstall").Code, l.Key(release)})
	lab.ExpectEqual(t, "the same after a plain one", []any{3, ""}, []any{l.CLI("drain", "--all").Code, l.Key(release)})
	lab.ExpectEqual(t, "the Kustomization's key", "shard0", l.KustomizationKeys()[app])

	l.Must(l.Client.Delete(t.Context(), &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "kustomizations.kustomize.toolkit.fluxcd.io"}}))
	l.Eventually("status shows the releases, and fails for the other kind", func() bool {
		status := l.CLI("status", "-o", "wide")
		return status.Code == 1 && strings.Contains(status.Stdout, "Main controller: "+l.Namespace+"/"+l.MainName) && strings.Contains(status.Stderr, "kustomizations.kustomize.toolkit.fluxcd.io")
	})
	lab.ExpectMentions(t, l.CLI("status").Stdout, "Not read:", "Kustomizations")
}

func TestWithoutTheFlagKustomizationsAreLeftAloneAndStatusSaysHowToHandThemBack(t *testing.T) {
	t.Parallel()
	// The operator may not even list them at first, so that a watch would be an error.
	l := lab.New(t, lab.Standard())
	main := fixture.StandardKustomize(l.Namespace)
	fixture.DefaultLeases(main)
	l.Create(main)
	app := l.CreateKustomization("tenant/app", fakeflux.Commit{})
	operator := l.StartShards(1)
	expectStay(l, "", app)
	lab.ExpectEqual(t, "logged errors", nil, loggedErrors(operator))
	lab.ExpectEqual(t, "shards", 0, len(l.KustomizeShards()))
	for sample := range operator.Metrics() {
		lab.ExpectEqual(t, sample+" is of Kustomizations", false, strings.Contains(sample, "kustomiz"))
	}
	lab.ExpectEqual(t, "status mentions them", false, strings.Contains(l.CLI("status", "-o=json").Stdout, "kustomiz"))
	operator.Stop()

	l.Must(fixture.AllowKustomizations(t.Context(), l.Cluster))
	operator = startKustomizeShards(l, 1, "--shards=1")
	l.WaitKey(app, "shard0")
	operator.Stop()
	l.StartShards(1)
	added := l.CreateKustomization("tenant/added", fakeflux.Commit{})
	awaitStatus(l, "hand their Kustomizations back, run the operator with --kustomize-shards=0")
	expectStay(l, "", added)
	expectCommitOn(t, l, app, lab.KustomizeShardName(0))

	lab.ExpectEqual(t, "drain's exit code", 0, l.CLI("drain", "--all").Code)
	expectCommitOn(t, l, app, fixture.KustomizeMain)
	lab.ExpectEqual(t, "shards", 0, len(l.KustomizeShards()))
	l.AssertNoHarm()
}

// lockdown has the flags for tenants, SOPS and workload identity, some with their value as a word of its own.
var lockdown = []string{
	"--no-cross-namespace-refs", "--no-remote-bases", "--default-service-account=default", "--sops-age-secret", "age",
	"--default-decryption-service-account", "decrypt", "--feature-gates=ObjectLevelWorkloadIdentity=true",
}

func secure(d *appsv1.Deployment) {
	c, pod := fixture.KustomizeContainer(d), &d.Spec.Template
	c.Args = append(c.Args, lockdown...)
	c.Env = append(c.Env, corev1.EnvVar{Name: "SOPS_AGE_KEY_FILE", Value: "/sops/key"})
	c.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "kms"}}}}
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "sops", MountPath: "/sops"})
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "sops", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "sops"}}})
	pod.Labels["azure.workload.identity/use"], pod.Annotations = "true", map[string]string{"iam.amazonaws.com/role": "sops"}
}

func TestKustomizeShardKeepsLockdownSOPSAndIdentityAndReachesItsSources(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]lab.Option{"flux-aio": nil, "standard": {lab.Standard()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t, append(options, lab.LeasesOnly(), lab.Kustomize(secure))...)
			l.Operator("--kustomize-shards=1", "--kustomize-shard-memory-limit=3Gi", "--shard-memory-limit=2Gi")
			l.WaitKustomizeShards(1)
			main, shard := l.Deployment(l.KustomizeMainName), l.KustomizeShards()["shard0"]
			from, c, pod := fixture.KustomizeContainer(main), fixture.KustomizeContainer(shard), shard.Spec.Template

			lab.ExpectMentions(t, strings.Join(c.Args, " "), "--no-cross-namespace-refs=true", "--no-remote-bases=true", "--default-service-account=default",
				"--sops-age-secret=age", "--default-decryption-service-account=decrypt", "ObjectLevelWorkloadIdentity=true", "--watch-label-selector="+fixture.KeyLabel+"=shard0")
			lab.ExpectEqual(t, "containers", 1, len(pod.Spec.Containers))
			lab.ExpectEqual(t, "image and memory", from.Image+" 3Gi", c.Image+" "+c.Resources.Limits.Memory().String())
			lab.ExpectEqual(t, "envFrom", from.EnvFrom, c.EnvFrom)
			lab.ExpectEqual(t, "mounts", from.VolumeMounts, c.VolumeMounts)
			lab.ExpectEqual(t, "the key's volume", main.Spec.Template.Spec.Volumes[len(main.Spec.Template.Spec.Volumes)-1], pod.Spec.Volumes[len(pod.Spec.Volumes)-1])
			lab.ExpectEqual(t, "identity", []string{main.Spec.Template.Spec.ServiceAccountName, "true", "sops"},
				[]string{pod.Spec.ServiceAccountName, pod.Labels["azure.workload.identity/use"], pod.Annotations["iam.amazonaws.com/role"]})
			lab.ExpectEqual(t, "shards of helm-controller", 0, len(l.Shards()))

			env := map[string]string{}
			for _, v := range c.Env {
				env[v.Name] = v.Value
			}
			sources := ""
			if name == "flux-aio" {
				service := awaitService(t, l)
				lab.ExpectEqual(t, "the Service's selector", main.Spec.Selector.MatchLabels, service.Spec.Selector)
				sources = service.Name + "." + l.Namespace + ".svc:9790"
			}
			lab.ExpectEqual(t, "variables", []string{"/sops/key", sources}, []string{env["SOPS_AGE_KEY_FILE"], env["SOURCE_CONTROLLER_LOCALHOST"]})
		})
	}
}
