package inventory

import (
	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/object"
)

// ArtifactServers returns those of the controller with a key.
func (inv *Inventory) ArtifactServers(key string) clone.ArtifactServers {
	var controller *appsv1.Deployment
	if key == object.MainKey {
		controller = inv.MainDeployment()
	} else if sh := inv.Shard(key); sh != nil {
		controller = sh.Deployment
	}
	all := make([]*appsv1.Deployment, len(inv.workloads.deployments))
	for i, w := range inv.workloads.deployments {
		all[i] = w.Deployment
	}
	return inv.Settings.Program.FindArtifactServers(controller, all, inv.Settings.Namespace)
}
