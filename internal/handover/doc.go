// Package handover decides whether an object may change controllers now, and by which proof. It is pure.
//
// docs/design.md explains the proofs, and the main races that remain. Nothing outside a controller shows these cases either:
//
//   - A reconcile that starts from a cache which still says "Fulfilling prerequisites" skips its first write, while the
//     release reads as at rest. Only a wait of one Lease after every reconcile would rule that out.
//   - The marker of an action that has outlived its reconcile is taken for a busy worker's, if that worker shows on no
//     object and began within seconds of the marker.
//   - The marker of an install or upgrade that no process runs looks like a live one on a shard that cannot be asked. If
//     it is no older than that shard's process, the release waits until its next reconcile.
//   - SIGTERM for a failed probe, or from a node that shuts down, leaves no mark on the pod. While that process exits, it
//     can say that no worker is busy although Helm has yet to stop.
//   - No label says where an object was before the operator restarted, so a return to that controller does not wait the
//     extra Lease. If the move is urgent, or the object has no controller, it waits only one Lease for that controller to
//     let go. The earlier move is dated by the API server's clock, so the operator's must be less than an hour ahead.
//   - A return to a controller that cannot be asked waits one Lease, which a download that hangs can outlast.
//   - The write of a key can still be on its way when a stopped shard starts again. That takes a slow API server together
//     with a pause, an undo or an interrupted drain.
//   - An unclear object whose key the main controller selects too has two controllers already. It goes to the main
//     controller under the lock alone, which ends that.
//   - If someone else takes a key off during an action, the main controller may unlock the release before the key is put
//     back. If someone changes the key of an unclear object, nothing is put back.
//   - An unclear object cannot leave a shard whose workers are held by reconciles that show no action, such as hanging
//     uninstalls or downloads. Nothing says whose those workers are, so it stays until they end.
package handover
