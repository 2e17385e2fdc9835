package inventory

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// judgeMain finds out whether the main controller reconciles: its probes pass whether it leads or not.
func (m *Memory) judgeMain(now time.Time, inv *Inventory, snap *snapshot.Snapshot) {
	main := inv.Main
	own := inv.workloads.readings[main.Deployment.UID]
	isMain := func(p process) bool { return p.watches(object.MainKey) && !p.unknown() && own.runs(p) }
	lease := snap.Lease(main.LeaseName)
	if main.LeaderElection {
		inv.MainLease = &shards.Shard{Key: object.MainKey, Workload: shards.Workload{
			Ownership:  shards.Owned,
			Deployment: main.Deployment,
			Timing:     inv.Timing(),
			Lease:      lease,
			LeaseName:  main.LeaseName,
		}}
	}
	inv.mainLeader = inv.leader(snapshot.Holder(lease), isMain)
	inv.checkMainPod()
	if shards.ScaledToZero(main.Deployment) || main.Deployment.Status.ReadyReplicas == 0 {
		inv.MainTrouble = snap.Trouble(main.Deployment)
		return
	}
	// While a new selector is rolled out, the old pod leads under a Lease of its own.
	leads := func(p process) bool { return isMain(p) && m.leads(now, inv, snap, p) }
	inv.MainReady = !main.LeaderElection || slices.ContainsFunc(inv.workloads.pods, leads)
	if inv.MainReady {
		return
	}
	inv.MainTrouble = leaseTrouble(inv.MainLease)
	if !inv.MainLease.Fenced() {
		inv.report(inv.Say.MainNotLeading(main.Deployment, inv.MainTrouble))
	}
}

// checkMainPod reports what admission has added to the main controller's pod, and would not add to a shard's.
func (inv *Inventory) checkMainPod() {
	// During a rollout the leading pod may just be of an earlier template.
	status := inv.Main.Deployment.Status
	if inv.mainLeader.Pod == nil || status.UpdatedReplicas != status.Replicas {
		return
	}
	for _, pool := range inv.Pools {
		if pool.Template != nil && pool.Count > 0 {
			inv.report(pool.Template.CheckMainPod(inv.mainLeader.Pod)...)
		}
	}
}

// leads reports whether a pod that is not being deleted holds and renews its Lease, or needs none.
func (m *Memory) leads(now time.Time, inv *Inventory, snap *snapshot.Snapshot, p process) bool {
	c := p.controller
	if p.DeletionTimestamp != nil {
		return false
	}
	if !c.LeaderElection {
		return true
	}
	holder := snapshot.Holder(snap.Lease(c.LeaseName))
	if holder == "" || holder == snapshot.FenceHolder {
		return false
	}
	named := strings.HasPrefix(holder, p.Name+"_") || p.hasOtherHostname() && !inv.namesAPod(holder)
	return named && m.silence(now, snap, c.LeaseName) <= c.Timing.Duration
}

// hasOtherHostname reports whether a pod's process goes by another name in a Lease than the pod's.
func (p process) hasOtherHostname() bool { return p.Spec.HostNetwork || p.Spec.Hostname != "" }

// namesAPod reports whether a holder is a pod's name, and so no node's.
func (inv *Inventory) namesAPod(holder string) bool {
	return slices.ContainsFunc(inv.workloads.pods, func(p process) bool { return strings.HasPrefix(holder, p.Name+"_") })
}

func leaseTrouble(main *shards.Shard) string {
	switch holder := main.Holder(); holder {
	case "":
		return "nobody holds its Lease " + main.LeaseName
	case snapshot.FenceHolder:
		return "flux-sharder holds its Lease until the shards have let go"
	default:
		return fmt.Sprintf("its Lease %s is held by %s, which is no running pod of it or does not renew it", main.LeaseName, holder)
	}
}

// leader finds the pod that a holder names: by its host name, an underscore and a UUID. Where the Lease
// names no pod, as on the host's network or without leader election, only a pod that is alone counts.
func (inv *Inventory) leader(holder string, runs func(process) bool) shards.Leader {
	host, _, _ := strings.Cut(holder, "_")
	var found []shards.Leader
	for _, p := range inv.workloads.pods {
		if !runs(p) {
			continue
		}
		leader := shards.Leader{Pod: p.Pod, Holder: holder, Controller: p.controller}
		if p.Name == host {
			return leader
		}
		if !p.hasOtherHostname() {
			leader.Holder = ""
		}
		found = append(found, leader)
	}
	if len(found) != 1 {
		return shards.Leader{}
	}
	return found[0]
}

// Leaders returns, by key, the leading pods of the main controller and of our shards, as far as those are at work.
func (inv *Inventory) Leaders() map[string]shards.Leader {
	all := map[string]shards.Leader{}
	if inv.MainReady {
		all[object.MainKey] = inv.mainLeader
	}
	for _, sh := range inv.Shards {
		leads := sh.Leaseless || sh.Led()
		if sh.Ours() && sh.Deployment != nil && leads && (sh.Leader.Holder != "" || sh.Deployment.Status.ReadyReplicas > 0) {
			all[sh.Key] = sh.Leader
		}
	}
	return all
}

// DeploymentOf returns the Deployment of a key that has a Leader.
func (inv *Inventory) DeploymentOf(key string) *appsv1.Deployment {
	if key == object.MainKey {
		return inv.Main.Deployment
	}
	return inv.Shard(key).Deployment
}

// ControllerOf returns how the Deployment of a key runs the controller. It is nil if that is not known.
func (inv *Inventory) ControllerOf(key string) *clone.Controller {
	if key == object.MainKey && inv.Main != nil {
		return &inv.Main.Controller
	}
	if sh := inv.Shard(key); sh != nil && sh.Deployment != nil && sh.Concurrent > 0 {
		return sh.Controller
	}
	return nil
}

// LeaderOf returns the pod that works under a key.
func (inv *Inventory) LeaderOf(key string) shards.Leader {
	if sh := inv.Shard(key); sh != nil {
		return sh.Leader
	}
	if key == object.MainKey {
		return inv.mainLeader
	}
	return shards.Leader{}
}
