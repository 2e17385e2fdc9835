package cluster_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// lastRelease is the commit of version 0.2.0.
const lastRelease = "0ea5da535130a00240a4c0d96c12a88aab5ca457"

// waitOperator waits until both replicas run an image, and one of them leads.
func (s site) waitOperator(image image) {
	s.Helper()
	s.until("the operator runs "+image.String(), func() error {
		pods, leads := s.pods(operatorPods), false
		err := unless(len(pods) == 2, "it has %d pods", len(pods))
		for _, pod := range pods {
			named, _, _ := strings.Cut(pod.Spec.Containers[0].Image, "@")
			err = errors.Join(err, unless(named == image.String(), "%s has another", pod.Name))
			leads = leads || pod.Name == s.leader()
		}
		return errors.Join(err, unless(leads, "none of its pods leads"))
	})
	s.kubectl("-n", fluxNamespace, "wait", "helmrelease/flux-sharder", "--for=condition=Ready", "--timeout="+patience.String())
}

func upgradeFromLastRelease(s site) {
	if s.oldImage.Tag == "" {
		s.Skip("set OLD_IMAGE to an image that was built from the commit " + lastRelease)
	}
	c := s.bootstrap(false)
	both := layout{helm: twoShards, kustomize: twoShards}
	s.pipe(s.run("git", "-C", repository, "archive", lastRelease, "config/chart"), "tar", "-x", "-C", c.dir)
	s.write(c.dir, operatorFile, s.render("release.yaml", values{"Namespace": home, "Image": s.oldImage}))
	s.commit(c)
	s.shell(reconcileOurs)
	s.waitOperator(s.oldImage)
	s.waitSharded(both)
	s.beginUpgrades()
	keys, busy := s.keys(helm), s.podOf(helm.shard("shard0"))

	s.follow(c, install)
	s.waitOperator(s.image)
	// The last release's shards have no preStop hook, so each rolls once, and a roll that came now would abort an upgrade.
	s.waitHooks(kustomize)
	s.expectEqual("the pod of a shard that is upgrading a release", busy.Name, s.podOf(helm.shard("shard0")).Name)
	s.expectApplied()
	s.waitHooks(helm)
	s.waitSharded(both)
	s.expectEqual("the keys", keys, s.keys(helm))
	for _, d := range s.deployments(shardPods) {
		s.expectEqual("the templates that "+d.Name+" has had", "2", d.Annotations["deployment.kubernetes.io/revision"])
		s.expectEqual("the restarts of "+d.Name, int32(0), restartsOf(s.podOf(d.Name)))
	}

	s.follow(c, remove)
	s.expectNoTrace()
	s.expectApplied()
}

func (s site) waitHooks(k kind) {
	s.Helper()
	s.until("every shard of "+k.controller+" has the hook", func() (err error) {
		for _, key := range twoShards {
			err = errors.Join(err, unless(s.podOf(k.shard(key)).Spec.Containers[0].Lifecycle != nil, "%s lacks it", key))
		}
		return err
	})
}

func revertInOneCommit(s site) {
	s.skipUnlessFluxMayChange()
	c := s.bootstrap(true)
	s.follow(c, install)
	s.waitSharded(layout{helm: twoShards, kustomize: twoShards})
	s.beginUpgrades()
	keys := s.keys(helm)

	s.writeMains(c, removeSelector)
	s.must(os.Remove(filepath.Join(c.dir, operatorFile)))
	s.commit(c)
	s.shell("flux reconcile source git flux-system --namespace=" + home)
	s.until("the main controllers have lost the selector", func() error { return unless(!s.mainsHave(selectorFlag), "they have not") })

	if s.mainsHave("--enable-leader-election") {
		s.waitEvent(helm.controller, "MainHeld")
		s.waitMains()
		s.podOf(helm.controller)
		s.waitDrainOfKustomizations()
		s.expectEqual("the keys of releases that are upgrading", keys, s.keys(helm))
		s.expectApplied()
	} else {
		s.Log("the main controller has no leader election, so it cannot be held, and an action may run twice")
		s.waitMains()
		s.expectApplied(tenants...)
	}
	s.expectNoTrace()
	s.expectWorking()
}
