package cluster_test

import (
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// signal sends KILL or STOP to the process of a pod's first container. thaw lets a stopped one go on.
func (s site) signal(target *corev1.Pod, signal string) (thaw func()) {
	s.Helper()
	name := strings.ToLower(signal) + "-" + string(target.UID)
	remove := []string{"-n", home, "delete", "pod", name, "--ignore-not-found"}
	s.undo(remove...)
	s.create(s.render("signal.yaml", values{"Name": name, "Namespace": home, "Image": s.busybox, "Target": target, "Signal": signal}))
	s.until(target.Name+" has got "+signal, func() error {
		out, err := try(nil, "kubectl", "-n", home, "logs", name)
		return errors.Join(err, unless(strings.HasPrefix(out, "sent"), "%s", out))
	})
	return func() { s.kubectl(remove...) }
}

func (s site) waitRestart(pod *corev1.Pod) {
	s.Helper()
	s.until(pod.Name+" has restarted", func() error {
		var now corev1.Pod
		s.must(s.get(pod.Namespace, pod.Name, &now))
		return unless(restartsOf(&now) > restartsOf(pod), "it has not")
	})
}

func killedShard(s site) {
	s.beginUpgrades()
	keys, shard := s.keys(helm), helm.shard(s.key(helm, pooled))
	pod := s.podOf(shard)
	s.signal(pod, "KILL")
	s.waitRestart(pod)
	s.waitEvent(shard, "ShardCrashed")
	s.expectApplied(pooled)
	s.expectEqual("the keys after the crash", keys, s.keys(helm))
	s.until("status finds all well", s.settled)
}

func lostLeader(s site) {
	processes, keys := s.shardProcesses(), s.keys(helm)
	var leader corev1.Pod
	s.must(s.get(fluxNamespace, s.leader(), &leader))
	thaw := s.signal(&leader, "STOP")

	const newcomer = home + "-new"
	s.undo("delete", "namespace", newcomer)
	s.createTenant(newcomer, "default")
	s.until("a new tenant is placed and installed", func() error {
		return errors.Join(unless(s.key(helm, newcomer) != "" && s.key(kustomize, newcomer) != "", "it lacks a key"), s.applied(newcomer))
	})
	successor := s.leader()
	if successor == leader.Name {
		s.Errorf("the frozen pod %s still leads", leader.Name)
	}

	thaw()
	s.waitRestart(&leader)
	s.expectEqual("the leader after the thaw", successor, s.leader())
	keys[newcomer+"/app"] = s.key(helm, newcomer)
	s.expectEqual("the keys", keys, s.keys(helm))
	s.expectEqual("the shards' restarts", processes, s.shardProcesses())
}

func frozenShards(s site) {
	frozen, thaws := map[kind]string{}, []func(){}
	for _, k := range kinds {
		frozen[k] = s.key(k, tenants[0])
		thaws = append(thaws, s.signal(s.podOf(k.shard(frozen[k])), "STOP"))
	}
	s.expectWorking()
	for k, key := range frozen {
		s.waitEvent(k.shard(key), "ShardDead")
		if now := s.key(k, tenants[0]); now == key || !strings.HasPrefix(now, "shard") {
			s.Errorf("the %s that was on the frozen %s has the key %q, want the other shard of its pool", k.Kind, key, now)
		}
	}
	for _, thaw := range thaws {
		thaw()
	}
	for k, key := range frozen {
		s.waitEvent(k.shard(key), "ShardRecovering")
	}
	s.expectApplied()
}
