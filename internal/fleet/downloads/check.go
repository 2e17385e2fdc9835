package downloads

import (
	"time"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Check fills in each shard's Downloads. main is what the objects of the main controller
// are doing, and fetches are the downloads that have been seen to work since the last call.
func (m *Memory) Check(now time.Time, inv *inventory.Inventory, main shards.Activity, fetches []snapshot.Fetch) {
	for _, f := range fetches {
		m.Succeeded(f.Ended, f.Key, f.Source, f.Began)
	}
	m.Note(object.MainKey, "", main)
	for _, sh := range inv.Shards {
		if sh.Deployment == nil {
			m.Note(sh.Key, "", shards.Activity{})
		} else {
			m.Note(sh.Key, sh.Deployment.Annotations[clone.RevisionAnnotation], sh.Activity)
		}
	}
	for _, sh := range inv.Shards {
		if sh.Ours() && sh.Annotated(clone.RevisionAnnotation) {
			sh.Downloads = m.Judge(now, sh.Key, sh.Timing)
			sh.Downloads.Worked = sh.Health.Held > 0 && m.SucceededSince(sh.Key, sh.Health.HeldSince())
		}
	}
	m.Retain(func(key string) bool { return key == object.MainKey || inv.Shard(key) != nil })
}
