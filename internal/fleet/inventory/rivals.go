package inventory

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// Rival is another operator that could be sharding this cluster.
type Rival struct {
	// Lease is the one that it leads with, and Webhook names its MutatingWebhookConfiguration, if it has one.
	Name, Lease, Webhook string
	// Fix says how to get rid of it.
	Fix string
	// Succession is how long a standby has to take a Lease that the leader gave up.
	Succession time.Duration
}

var elected = Rival{
	Name: "another flux-sharder", Lease: snapshot.LeaderLease, Succession: 4 * timing.FluxLease.Retry,
	Fix: "stop this one and change the other's settings; to hand everything back, run flux-sharder drain --all",
}

// renewal is the last version of a Lease that we saw, and when.
type renewal struct {
	lease *coordinationv1.Lease
	seen  time.Time
}

// silence returns how long ago a Lease was renewed, by our clock. Deleting it does not stop its holder.
func (m *Memory) silence(now time.Time, snap *snapshot.Snapshot, name string) time.Duration {
	last, met := m.renewals[name]
	lease := snap.Lease(name)
	if lease == nil || lease.Spec.RenewTime == nil {
		return now.Sub(last.seen)
	}
	switch {
	case !met:
		last.seen = firstRenewal(now, snap, lease)
	case !lease.Spec.RenewTime.Equal(last.lease.Spec.RenewTime):
		last.seen = now
	}
	last.lease = lease
	if m.renewals == nil {
		m.renewals = map[string]renewal{}
	}
	m.renewals[name] = last
	return now.Sub(last.seen)
}

// firstRenewal dates the last renewal of a Lease that we have only just met. Unless we go by the API
// server's clock, the Lease counts as renewed now if it is not minutes old, as a skew could explain less.
func firstRenewal(now time.Time, snap *snapshot.Snapshot, lease *coordinationv1.Lease) time.Time {
	renewed := snapshot.RenewedAt(lease)
	if snap.ServerClock || now.Sub(renewed) > timing.FluxLease.StartLimit() {
		return renewed
	}
	return now
}

// runs reports whether a rival's Lease is being renewed, or was given up only just.
func (m *Memory) runs(now time.Time, snap *snapshot.Snapshot, rival Rival) bool {
	silence := m.silence(now, snap, rival.Lease)
	lease := m.renewals[rival.Lease].lease
	if snapshot.HeldByDrain(lease) && snap.Lease(rival.Lease) == nil {
		// A drain deletes the Lease when it has ended, and has no standby.
		return false
	}
	if snapshot.Holder(lease) == "" {
		return rival.Succession > 0 && silence < rival.Succession
	}
	// Twice its duration gives a standby replica the time to take over.
	return silence < 2*time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 15))*time.Second
}

// findRivals notes whether another operator works, and names the webhooks that are left.
func (m *Memory) findRivals(now time.Time, inv *Inventory, snap *snapshot.Snapshot) {
	main := inv.MainDeployment()
	if inv.Settings.Unelected && m.runs(now, snap, elected) {
		inv.Yielding = true
		inv.Outranked = true
		if !m.drainLeads() {
			inv.report(inv.Say.OtherOperator(main, elected.Name, elected.Lease, elected.Fix))
		}
	}
	for _, rival := range inv.Settings.Rivals {
		if m.runs(now, snap, rival) {
			inv.Yielding = true
			inv.report(inv.Say.OtherOperator(main, rival.Name, rival.Lease, rival.Fix))
		}
		if slices.Contains(snap.Webhooks, rival.Webhook) {
			inv.report(inv.Say.OtherWebhook(main, rival.Name, rival.Webhook))
		}
	}
}

func (m *Memory) drainLeads() bool { return snapshot.HeldByDrain(m.renewals[elected.Lease].lease) }
