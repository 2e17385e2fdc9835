package cluster_test

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// chartLayout is that of testdata/values.yaml.
var chartLayout = layout{helm: {"data-shard0", "shard0", "shard1"}, kustomize: twoShards}

// enforcePodSecurity holds Flux's namespace to the restricted level, unless Flux's own pods would break it.
func (s site) enforcePodSecurity() {
	const level = "pod-security.kubernetes.io/enforce"
	var namespace corev1.Namespace
	s.must(s.get("", fluxNamespace, &namespace))
	label := "kubectl label namespace " + fluxNamespace + " " + level + "=restricted"
	if namespace.Labels[level] != "" {
		s.Logf("%s enforces the Pod Security level %s already", fluxNamespace, namespace.Labels[level])
	} else if out := s.shell(label + " --dry-run=server"); strings.Contains(out, "violate") {
		s.Logf("%s cannot enforce the restricted level:\n%s", fluxNamespace, out)
	} else {
		s.undo("label", "namespace", fluxNamespace, level+"-")
		s.Logf("%s enforces the restricted level: %s", fluxNamespace, s.shell(label))
	}
}

// pushBuild runs the command that the walk-through does, and keeps what the other ways in need.
func (s site) pushBuild() {
	s.Log(s.run("make", "-s", "-C", repository, "push", "REGISTRY="+s.registry))
	text, err := os.ReadFile(repository + "/bin/release/install.yaml")
	s.must(err)
	s.installYAML = string(text)
	named := regexp.MustCompile(`image: (\S+):(\S+)@sha256`).FindStringSubmatch(s.installYAML)
	s.must(unless(named != nil, "install.yaml names no image by its tag and digest"))
	s.image = image{Repository: named[1], Tag: named[2]}
}

func installKustomization(s site) {
	dir := s.TempDir()
	s.copyTree(filepath.Join(dir, "config"), repository+"/config")
	s.installPlainAndLeave(dir, "config/default")
}

func installYAML(s site) {
	dir := s.TempDir()
	s.write(dir, "install.yaml", s.installYAML)
	s.installPlainAndLeave(dir, "install.yaml")
}

// installPlainAndLeave takes an overlay, as the manifests by themselves would shard all that the cluster runs.
func (s site) installPlainAndLeave(dir, resource string) {
	s.sweepAfterwards()
	s.write(dir, "kustomization.yaml", s.render("overlay.yaml", values{"Resource": resource, "Image": s.image}))
	s.kubectl("apply", "-k", dir)
	s.waitSharded(layout{helm: twoShards})
	s.expectWorking()

	s.run(s.binary, "drain", "--all")
	s.kubectl("delete", "-k", dir)
	s.expectNoTrace()
	s.expectApplied()
}

func (s site) installChart() {
	s.sweepAfterwards()
	s.run("helm", "install", "flux-sharder", repository+"/config/chart", "--namespace="+fluxNamespace, "--values=testdata/values.yaml",
		"--set-string=image.repository="+s.image.Repository+",image.tag="+s.image.Tag)
	s.waitSharded(chartLayout)
}

func shardsApplyACommit(s site) {
	s.expectWorking()
	for _, tenant := range tenants {
		for _, k := range kinds {
			s.expectMention(s.kubectl("-n", fluxNamespace, "logs", "deployment/"+k.shard(s.key(k, tenant))), tenant)
		}
	}
	s.expectEqual("the key of the pool's tenant", "data-shard0", s.key(helm, pooled))
	s.expectMention(strings.Join(s.podOf(helm.shard("data-shard0")).Spec.Containers[0].Args, " "), "--concurrent=7")
}

// This holds also where Flux's namespace cannot enforce the level, as flux-aio's pod is on the host's network.
func podsAreRestricted(s site) {
	pods := append(s.pods(operatorPods), s.pods(shardPods)...)
	s.expectEqual("the pods of the operator and the shards", 2+5, len(pods))
	for _, pod := range pods {
		twin := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: tenants[0], Name: pod.Name}, Spec: pod.Spec}
		twin.Spec.ServiceAccountName, twin.Spec.DeprecatedServiceAccount = "", ""
		s.must(s.client.Create(context.Background(), twin, client.DryRunAll))
	}
}

func operatorIsConfined(s site) {
	asOperator := func(args ...string) string {
		_, err := try(nil, append([]string{"kubectl", "--as=system:serviceaccount:flux-system:flux-sharder", "-n", tenants[0]}, args...)...)
		if err == nil {
			return "allowed"
		}
		return err.Error()
	}
	// With a name in place of --all, kubectl would first get the object, which the operator may not.
	for _, k := range kinds {
		s.expectMention(asOperator("label", k.Kind, "--all", "--dry-run=server", "--overwrite", keyLabel+"=shard9"), "allowed")
		s.expectMention(asOperator("label", k.Kind, "--all", "--dry-run=server", "other=label"), "may change only the label")
	}
	s.expectMention(asOperator("get", "secrets"), "forbidden")
}

func uninstallChart(s site) {
	s.beginUpgrades()
	keys, done := s.keys(helm), make(chan error, 1)
	go func() {
		_, err := try(nil, "helm", "uninstall", "flux-sharder", "--namespace="+fluxNamespace)
		done <- err
	}()
	s.waitDrainOfKustomizations()
	s.must(s.get(fluxNamespace, "flux-sharder-drain", &batchv1.Job{}))
	s.expectEqual("the keys of releases that are upgrading", keys, s.keys(helm))
	s.expectApplied()
	s.must(<-done)
	s.expectNoTrace()
	s.expectWorking()
}

// waitDrainOfKustomizations shows that a drain is under way while the releases are held in their upgrades.
func (s site) waitDrainOfKustomizations() {
	s.Helper()
	s.until("the Kustomizations are back on main", func() error {
		keys := s.keys(kustomize)
		return unless(len(keys) == 0, "their keys are %v", keys)
	})
}
