package events

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/object"
)

// Name returns a Deployment's name for use in a sentence.
func Name(d deployment) string { return "Deployment " + d.Namespace + "/" + d.Name }

// Describe returns the command that shows what is wrong with a Deployment.
// The Deployment is nil for a shard whose pod has outlasted it.
func Describe(d deployment) string {
	if d == nil {
		return "kubectl get pods --all-namespaces -l app.kubernetes.io/managed-by=" + object.Manager
	}
	return "kubectl -n " + d.Namespace + " describe deployment/" + d.Name
}

// DescribePods returns the command that shows the state and the events of a Deployment's pods.
func DescribePods(d deployment) string {
	if d == nil {
		return Describe(d)
	}
	return "kubectl -n " + d.Namespace + " describe pods -l '" + metav1.FormatLabelSelector(d.Spec.Selector) + "'"
}

// Logs returns the command that shows the log of one container of a Deployment.
func Logs(d deployment, container string) string {
	return "kubectl -n " + d.Namespace + " logs deployment/" + d.Name + " -c " + container
}

// Interrupt returns the command that ends a controller's process, and all that it runs, with no wait for a preStop hook.
func Interrupt(namespace, pod, container string) string {
	return "kubectl -n " + namespace + " exec " + pod + " -c " + container + " -- kill 1"
}
