package scripted

import (
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
)

const (
	// badImage never takes its Lease.
	badImage  = "example.com/bad/helm-controller:v1.6.0"
	goodImage = "example.com/good/helm-controller:v1.6.0"
)

// pods plays the Deployment controller, the kubelet and leader election. Each Deployment's one pod comes and
// goes with no delay. Controllers go by their keys, where "" is the main one.
type pods struct {
	// down controllers do not renew, and restarts counts each one's processes.
	down     map[string]bool
	restarts map[string]int
	// skew is that of their clocks.
	skew time.Duration
	// workers is what a controller says beyond the actions that its objects show, and asked counts the questions.
	workers map[string]object.Workers
	asked   int
	// containers are by Deployment.
	containers map[string][]corev1.ContainerStatus
	// deletedPods are by name. Each has a replacement, which never leads. terminating holds the pods that are being deleted.
	deletedPods, terminating map[string]bool
	// lingering are the pods of earlier templates that are still there.
	lingering []corev1.Pod
	// node is where the pods run. With none, no pod claims to have a process.
	node string

	// stored is what each pod was last made from, by its name. controllers are by the version of their Deployment.
	stored      map[string]podSource
	controllers map[string]*clone.Controller
}

type podSource struct {
	key, version, node string
	terminating        bool
	container          *corev1.ContainerStatus
	controller         *clone.Controller
}

func newPods() pods {
	return pods{
		down:        map[string]bool{},
		restarts:    map[string]int{},
		workers:     map[string]object.Workers{},
		containers:  map[string][]corev1.ContainerStatus{},
		deletedPods: map[string]bool{},
		terminating: map[string]bool{},
		controllers: map[string]*clone.Controller{},
	}
}

func (c *cluster) deployment(name string) *appsv1.Deployment { return c.Deployments.Get(name) }

func (c *cluster) keyOf(d *appsv1.Deployment) string {
	if d.Name == c.main {
		return ""
	}
	return strings.TrimPrefix(d.Name, c.settings.Program.ShardName(""))
}

func (c *cluster) deploymentOf(key string) *appsv1.Deployment {
	if key == "" {
		return c.deployment(c.main)
	}
	return c.deployment(c.settings.Program.ShardName(key))
}

func readyStatus(d *appsv1.Deployment) appsv1.DeploymentStatus {
	return appsv1.DeploymentStatus{ObservedGeneration: d.Generation, ReadyReplicas: 1, UpdatedReplicas: 1}
}

// storeDeployment is someone's write of a whole Deployment, which is then ready.
func (c *cluster) storeDeployment(d *appsv1.Deployment) {
	d = d.DeepCopy()
	d.UID = types.UID(d.Name)
	d.Status = readyStatus(d)
	c.Deployments.Store(d)
	c.tendPods()
}

func (c *cluster) edit(name string, change func(*appsv1.Deployment)) {
	d := c.deployment(name).DeepCopy()
	change(d)
	c.Deployments.Store(d)
	c.tendPods()
}

func (c *cluster) deleteDeployments() {
	for _, d := range c.Deployments.List() {
		c.Deployments.Delete(d.Name)
	}
}

func (c *cluster) setImage(image string) {
	c.edit(c.main, func(d *appsv1.Deployment) { fixture.HelmContainer(d).Image = image })
}

func (c *cluster) setTag(tag string) { c.setImage("ghcr.io/fluxcd/helm-controller:" + tag) }

// running lists the keys of the shards that have an image.
func (c *cluster) running(image string) []string {
	var keys []string
	for _, d := range c.Deployments.List() {
		if d.Name != c.main && fixture.HelmContainer(&d).Image == image {
			keys = append(keys, c.keyOf(&d))
		}
	}
	return keys
}

// podName changes with each roll.
func podName(d *appsv1.Deployment) string {
	return strings.TrimPrefix(d.Name, fixture.ShardPrefix) + "-" + d.Annotations[clone.RevisionAnnotation]
}

// tendPods brings the stored pods in line with the Deployments, and with what the test has asked for.
func (c *cluster) tendPods() {
	before := c.stored
	c.stored = map[string]podSource{}
	deployments := c.Deployments.List()
	for i := range deployments {
		if d := &deployments[i]; !shards.ScaledToZero(d) {
			c.tendPod(d, before)
		}
	}
	for _, pod := range c.lingering {
		if c.deletedPods[pod.Name] {
			continue
		}
		source := podSource{version: "lingering"}
		c.stored[pod.Name] = source
		if before[pod.Name] != source {
			pod.UID += "-old"
			pod.DeletionTimestamp = &metav1.Time{Time: c.clock.Now().Add(time.Hour)}
			c.Pods.Store(&pod)
		}
	}
	for name := range before {
		if _, stays := c.stored[name]; !stays {
			c.Pods.Delete(name)
		}
	}
}

func (c *cluster) tendPod(d *appsv1.Deployment, before map[string]podSource) {
	name := podName(d)
	var created metav1.Time
	if c.deletedPods[name] {
		name += "-replacement"
		created = metav1.NewTime(c.clock.Now())
	}
	source := podSource{key: c.keyOf(d), version: d.ResourceVersion, node: c.node, terminating: c.terminating[name]}
	source.controller = c.controllerOf(d)
	if statuses := c.containers[d.Name]; len(statuses) > 0 {
		source.container = &statuses[0]
	}
	c.stored[name] = source
	if before[name] == source {
		return
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: d.Spec.Template.Labels, CreationTimestamp: created},
		Spec:       d.Spec.Template.Spec,
		Status:     corev1.PodStatus{PodIP: "127.0.0.1", ContainerStatuses: c.containers[d.Name]},
	}
	pod.Spec.NodeName = c.node
	if source.terminating {
		pod.DeletionTimestamp = &metav1.Time{Time: c.clock.Now().Add(time.Hour)}
	}
	c.Pods.Store(pod)
}

// controllerOf returns nil for a Deployment whose arguments cannot be read.
func (c *cluster) controllerOf(d *appsv1.Deployment) *clone.Controller {
	controller, known := c.controllers[d.ResourceVersion]
	if !known {
		controller, _ = c.settings.Program.Inspect(&d.Spec.Template.Spec)
		c.controllers[d.ResourceVersion] = controller
	}
	return controller
}

func (c *cluster) renew() {
	deployments := c.Deployments.List()
	for i := range deployments {
		d := &deployments[i]
		key := c.keyOf(d)
		controller := c.controllerOf(d)
		if controller == nil || !controller.LeaderElection || c.down[key] || shards.ScaledToZero(d) {
			continue
		}
		broken := key != "" && d.Spec.Template.Spec.Containers[0].Image == badImage
		if !broken && snapshot.Holder(c.Leases.Get(controller.LeaseName)) != snapshot.FenceHolder {
			c.holdLease(controller.LeaseName, podName(d)+"_"+strconv.Itoa(c.restarts[key]))
		}
	}
}

func leaseName(key string) string { return helm.Kind.LeaseName(object.Selector(key)) }

// leaseOf is leaseName for the template that a key's Deployment has now.
func (c *cluster) leaseOf(key string) string {
	if d := c.deploymentOf(key); d != nil && c.controllerOf(d) != nil {
		return c.controllerOf(d).LeaseName
	}
	return leaseName(key)
}

func (c *cluster) holder(key string) string { return snapshot.Holder(c.Leases.Get(c.leaseOf(key))) }

func (c *cluster) fenced(key string) bool { return c.holder(key) == snapshot.FenceHolder }

func (c *cluster) hold(key, holder string) { c.holdLease(c.leaseOf(key), holder) }

func (c *cluster) holdLease(name, holder string) {
	c.Leases.Store(&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: &metav1.MicroTime{Time: c.clock.Now().Add(c.skew)}},
	})
}

// scrape counts a busy worker for each of a shard's objects that seems to hold one to the operator.
func (c *cluster) scrape(target snapshot.Target) (object.Workers, error) {
	c.asked++
	source := c.stored[target.Pod]
	controller := source.controller
	w := c.workers[source.key]
	for _, o := range c.client.Watcher.Objects.List() {
		if o.Key != "" && o.Activity <= object.Working && controller != nil && controller.Watches(o.Key) {
			w.Active++
			w.Oldest = max(w.Oldest, c.clock.Since(o.Began.Time()))
			w.Total += c.clock.Since(o.Began.Time())
		}
	}
	return w, c.refuse["ask"]
}
