package cluster_test

import (
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

func fluxCommands(s site) {
	s.expectMention(s.shell("flux check"), "all checks passed", helm.shard("data-shard0"), kustomize.shard("shard1"))
	for _, k := range kinds {
		tenant, name := tenants[0], strings.ToLower(k.Kind)
		flux := "flux --namespace=" + tenant + " "
		s.expectMention(s.shell(flux+"reconcile "+name+" app --with-source"), "applied revision")
		s.expectMention(s.shell(flux+"get "+name+" app"), "True")
		s.expectMention(s.shell(flux+"events --for="+k.Kind+"/app"), "Succeeded")

		// The main controller's log has this object too, so look for the shard's own last line about it.
		log := s.kubectl("-n", fluxNamespace, "logs", "deployment/"+k.shard(s.key(k, tenant)))
		_, last, _ := strings.Cut(log[strings.LastIndex(log[:strings.LastIndex(log, tenant)], "\n"):], `"ts":"`)
		stamp, _, _ := strings.Cut(last, `"`)
		// flux logs fails on flux-aio's own pod, which has no container named manager, and still prints the others.
		s.expectMention(s.shell(flux+"logs --name=app --kind="+k.Kind+" || true"), stamp+" info "+k.Kind+"/app."+tenant)
	}
	s.expectApplied()
}

func upgradeFlux(s site) {
	s.skipUnlessFluxMayChange()
	if len(s.newFluxImages) == 0 {
		s.Skip("set NEW_FLUX_IMAGES to the images of helm-controller and kustomize-controller to upgrade to")
	}
	images := map[kind]string{}
	for _, k := range kinds {
		i := slices.IndexFunc(s.newFluxImages, k.runsIn)
		s.must(unless(i >= 0, "NEW_FLUX_IMAGES has no image of %s", k.controller))
		images[k] = s.newFluxImages[i]
	}
	rolled := func(k kind) (err error) {
		for _, key := range chartLayout[k] {
			image := s.podOf(k.shard(key)).Spec.Containers[0].Image
			err = errors.Join(err, unless(image == images[k], "%s runs %s", k.shard(key), image))
		}
		return err
	}
	s.installChart()
	s.beginUpgrades()
	busy := s.podOf(helm.shard("shard0"))
	s.changeMains(func(c *corev1.Container) {
		for k, image := range images {
			if k.runsIn(c.Image) {
				s.must(unless(c.Image != image, "the main controller runs %s already", image))
				c.Image = image
			}
		}
	})
	s.until("the idle shards have rolled", func() error { return rolled(kustomize) })
	s.expectEqual("the pod of a shard that is upgrading a release", busy.Name, s.podOf(helm.shard("shard0")).Name)
	s.expectApplied()
	s.until("the other shards have rolled", func() error { return rolled(helm) })
	s.waitSharded(chartLayout)
	s.expectWorking()
	s.run("helm", "uninstall", "flux-sharder", "--namespace="+fluxNamespace)
}

func uninstallFlux(s site) {
	if !s.mayUninstallFlux {
		s.Skip("this removes Flux for good: set UNINSTALL_FLUX=yes to allow it")
	}
	s.installChart()
	// A move starts a download. One that loses its source-controller keeps the shard in its hook for minutes.
	s.until("no Kustomization is being reconciled", func() (err error) {
		for _, tenant := range tenants {
			if running := s.kubectl("-n", tenant, "get", "kustomization/app", `-o=jsonpath={.status.conditions[?(@.type=="Reconciling")].reason}`); running != "" {
				err = errors.Join(err, errors.New(tenant+" shows "+running))
			}
		}
		return err
	})
	s.fluxIsGone = true
	s.shell("flux uninstall --silent")
	s.until("Flux's namespace and its CRDs are gone", func() error {
		// flux uninstall finds its CRDs by this label.
		left := s.kubectl("get", "--ignore-not-found", "-o=name", "namespace/"+fluxNamespace) +
			s.kubectl("get", "--ignore-not-found", "-o=name", "crds", "--selector=app.kubernetes.io/part-of=flux")
		return unless(left == "", "there is:\n%s", left)
	})
	for _, tenant := range tenants {
		for _, name := range []string{"from-helm", "from-kustomize"} {
			if err := s.get(tenant, name, &corev1.ConfigMap{}); err != nil {
				s.Errorf("a workload of %s was uninstalled: %v", tenant, err)
			}
		}
	}
	s.kubectl("delete", clusterKinds, "-l", "app.kubernetes.io/name=flux-sharder")
	if left := s.kubectl("get", clusterKinds, "-o=name"); strings.Contains(left, "flux-sharder") {
		s.Errorf("the documented command has left some of:\n%s", left)
	}
}
