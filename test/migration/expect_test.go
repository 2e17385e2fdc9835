package migration_test

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/lab"
)

// severalPlans is how long to watch for something that must not happen.
const severalPlans = 3 * time.Second

// expectNoWrites sees that the operator goes on leaving these resources alone.
func (c cluster) expectNoWrites(resources ...string) {
	c.t.Helper()
	c.Consistently(severalPlans, "nothing is written to "+strings.Join(resources, ", "), func() bool { return c.writesTo(resources...) == 0 })
}

func (c cluster) writesTo(resources ...string) (n int) {
	writes := c.Writes()
	for _, resource := range resources {
		n += writes[resource]
	}
	return n
}

// watchPods returns a function that ends the watch, fails the test if a shard ever had
// two pods at once, and lists in order the keys that got a new pod.
func (c cluster) watchPods() (stop func() []string) {
	c.t.Helper()
	var standing corev1.PodList
	c.Must(c.Client.List(c.t.Context(), &standing, client.InNamespace(c.Namespace)))
	owner := func(pod *corev1.Pod) string {
		for _, arg := range pod.Spec.Containers[0].Args {
			if selector, ok := strings.CutPrefix(arg, "--watch-label-selector="); ok {
				return selector[strings.LastIndex(selector, "=")+1:]
			}
		}
		return "main"
	}
	pods := map[string]int{}
	for i := range standing.Items {
		pods[owner(&standing.Items[i])]++
	}
	from := &client.ListOptions{Namespace: c.Namespace, Raw: &metav1.ListOptions{ResourceVersion: standing.ResourceVersion}}
	watcher, err := c.Client.Watch(c.t.Context(), &corev1.PodList{}, from)
	c.Must(err)

	var started, doubled []string
	done := make(chan struct{})
	go func() {
		defer close(done)
		for event := range watcher.ResultChan() {
			switch pod, ok := event.Object.(*corev1.Pod); {
			case ok && event.Type == watch.Deleted:
				pods[owner(pod)]--
			case ok && event.Type == watch.Added:
				started = append(started, owner(pod))
				if pods[owner(pod)]++; pods[owner(pod)] > 1 {
					doubled = append(doubled, owner(pod))
				}
			}
		}
	}()
	return func() []string {
		c.t.Helper()
		watcher.Stop()
		<-done
		lab.ExpectEqual(c.t, "shards that had two pods at once", nil, doubled)
		return started
	}
}
