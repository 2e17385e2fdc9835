package fleet_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/liveness"
	"flux-sharder/internal/release"
	"flux-sharder/internal/shard"
	"flux-sharder/test/fixture"
)

const (
	// badImage never takes its Lease.
	badImage  = "example.com/bad/helm-controller:v1.6.0"
	goodImage = "example.com/good/helm-controller:v1.6.0"
)

var (
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

	atRest    = release.Status{Generation: 1, HasConditions: true, HasHistory: true, HasFinalizer: true, Observed: true, Ready: "True"}
	waiting   = release.Status{Generation: 2, HasConditions: true, HasHistory: true, HasFinalizer: true, HasWork: true, Ready: "True"}
	upgrading = release.Status{Generation: 2, HasConditions: true, HasHistory: true, Phase: release.Running, Action: "upgrade", Ready: "Unknown"}
)

// cluster carries out a Decider's decisions at once and without fail, one step a
// second, with helm-controller's default timings. Races are for test/simulation.
type cluster struct {
	*testing.T
	settings fleet.Settings
	decider  *fleet.Decider
	last     *fleet.Decision
	now      time.Time
	version  int

	// deployments starts with the source.
	deployments []appsv1.Deployment
	pods        []corev1.Pod
	leases      map[string]coordinationv1.Lease
	store       release.Store
	memory      string

	// silent shards do not renew, and restarts counts each one's processes.
	silent   map[string]bool
	restarts map[string]int
	// skew is that of the shards' clocks.
	skew   time.Duration
	outage bool
}

// newCluster returns a settled cluster. A release is named "namespace" or "namespace/name".
func newCluster(t *testing.T, settings fleet.Settings, releases ...string) *cluster {
	settings.Namespace, settings.IdleWait, settings.Policy.Threshold = "flux-system", 10*time.Minute, 0.25
	c := &cluster{
		T: t, settings: settings, now: epoch,
		leases: map[string]coordinationv1.Lease{}, silent: map[string]bool{}, restarts: map[string]int{},
	}
	source := fixture.Standard(settings.Namespace)
	for _, flag := range []string{"lease-duration", "renew-deadline", "retry-period"} {
		fixture.SetFlag(source, "leader-election-"+flag, "")
	}
	fixture.SetFlag(source, "concurrent", "4")
	c.write(source)
	c.restart()
	for _, name := range releases {
		c.put(name, "", atRest)
	}
	c.run(20 * time.Second)
	return c
}

func id(name string) release.ID {
	namespace, rest, _ := strings.Cut(name, "/")
	return release.ID{Namespace: namespace, Name: "app" + rest}
}

func (c *cluster) restart() { c.decider = fleet.NewDecider(c.settings) }

func (c *cluster) put(name, key string, status release.Status) {
	c.store.Put(&release.Release{ID: id(name), Placement: release.Placement{Key: key}, Status: status}, c.now)
}

func (c *cluster) nextVersion() string {
	c.version++
	return strconv.Itoa(c.version)
}

func (c *cluster) index(name string) int {
	return slices.IndexFunc(c.deployments, func(d appsv1.Deployment) bool { return d.Name == name })
}

func (c *cluster) write(d *appsv1.Deployment) {
	d.UID, d.ResourceVersion = types.UID(d.Name), c.nextVersion()
	if c.deployments = slices.Clone(c.deployments); c.index(d.Name) < 0 {
		d.Status = appsv1.DeploymentStatus{ReadyReplicas: 1, UpdatedReplicas: 1}
		c.deployments = append(c.deployments, *d)
	}
	c.deployments[c.index(d.Name)] = *d
}

func (c *cluster) edit(name string, change func(*appsv1.Deployment)) {
	d := c.deployments[c.index(name)].DeepCopy()
	change(d)
	c.write(d)
}

func (c *cluster) setImage(image string) {
	c.edit("helm-controller", func(d *appsv1.Deployment) { fixture.HelmContainer(d).Image = image })
}

// running lists the keys of the shards that have an image.
func (c *cluster) running(image string) (keys []string) {
	for _, d := range c.deployments[1:] {
		if fixture.HelmContainer(&d).Image == image {
			keys = append(keys, strings.TrimPrefix(d.Name, fixture.ShardPrefix))
		}
	}
	return keys
}

func (c *cluster) hold(key, holder string) {
	c.leases[key] = coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: shard.LeaseName(shard.Selector(key)), ResourceVersion: c.nextVersion()},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: &metav1.MicroTime{Time: c.now.Add(c.skew)}},
	}
}

func (c *cluster) renew() {
	for _, d := range c.deployments[1:] {
		key := strings.TrimPrefix(d.Name, fixture.ShardPrefix)
		holder := c.leases[key].Spec.HolderIdentity
		if !c.silent[key] && fixture.HelmContainer(&d).Image != badImage && (holder == nil || *holder != liveness.FenceHolder) {
			c.hold(key, key+d.Annotations[shard.RevisionAnnotation]+"_"+strconv.Itoa(c.restarts[key]))
		}
	}
}

func (c *cluster) run(period time.Duration) {
	for end := c.now.Add(period); c.now.Before(end); {
		if c.now = c.now.Add(time.Second); c.now.Second()%5 == 0 && !c.outage {
			c.renew()
		}
		snap := &fleet.Snapshot{
			Deployments: c.deployments, Pods: c.pods, Releases: &c.store,
			Record: fleet.Record{Entries: map[string]string{fleet.MemoryEntry: c.memory}},
		}
		for _, lease := range c.leases {
			snap.Leases = append(snap.Leases, lease)
		}
		if c.last = c.decider.Step(c.now, snap); !c.outage {
			c.apply(c.last)
			c.move(c.last)
		}
	}
}

func (c *cluster) apply(d *fleet.Decision) {
	c.memory = d.Memory.Entry()
	for _, change := range d.Changes {
		if change.Kind == fleet.Delete {
			i := c.index(change.From.Name)
			c.deployments = slices.Concat(c.deployments[:i], c.deployments[i+1:])
		} else {
			c.write(change.To)
		}
	}
	if d.Probe {
		c.decider.Answered(c.now)
	}
}

func (c *cluster) move(d *fleet.Decision) {
	view := d.View
	view.Fenced = map[string]time.Time{}
	for _, sh := range d.Shards {
		if sh.Fence {
			c.hold(sh.Key, liveness.FenceHolder)
			view.Fenced[sh.Key] = view.Until
		} else if sh.Holder() == liveness.FenceHolder {
			c.hold(sh.Key, "")
		}
	}
	for _, m := range d.Moves {
		if r := c.store.Get(m.Release.ID); r != nil && r.SamePlacement(m.Release) && view.Accepting[m.To] && view.Check(r, m.To, c.now).Movable() {
			c.store.Relabelled(r, m.To, c.nextVersion(), c.now)
		}
	}
}

func (c *cluster) wantKey(name, want string) {
	c.Helper()
	if got := c.store.Get(id(name)).Key; got != want {
		c.Fatalf("after %s, %s is on %s, want %s", c.now.Sub(epoch), name, fleet.Where(got), fleet.Where(want))
	}
}

func (c *cluster) wantCount(want int) {
	c.Helper()
	if c.last.Count != want {
		c.Fatalf("after %s there are %d shards, want %d", c.now.Sub(epoch), c.last.Count, want)
	}
}

func (c *cluster) wantNotice(reason string) {
	c.Helper()
	if !slices.ContainsFunc(c.last.Notices, func(n fleet.Notice) bool { return n.Reason == reason }) {
		c.Fatalf("after %s there is no notice %s", c.now.Sub(epoch), reason)
	}
}
