package simulation

// This file is what Kustomizations apply.

// repository is a Kustomization's source, and what there is of it in the cluster.
type repository struct {
	// commit counts up, and manifests are those of the latest one. attempted is the last whose reconcile ran to its end.
	commit, attempted int64
	manifests         []*manifest
	// live are in the cluster, as of the commit liveAt.
	live   []*manifest
	liveAt int64
	// waits means that it has health checks.
	waits bool
}

// manifest is one thing that a Kustomization applies.
type manifest struct {
	ID string `json:"id"`
	// A Flux object is of a kind. It has an index and an ID once it has been applied.
	kind  *world
	index int
}

var essentialIDs = []string{
	fluxNamespace + "_source-controller_apps_Deployment",
	"kube-system_coredns__ConfigMap",
	fluxNamespace + "_flux-sharder_helm.toolkit.fluxcd.io_HelmRelease",
}

func (w *world) essentialManifest() *manifest {
	return &manifest{ID: essentialIDs[w.rng.IntN(len(essentialIDs))]}
}

func (w *world) anyManifest() *manifest {
	const crowd = 12
	switch kind := w.worlds[w.rng.IntN(len(w.worlds))]; {
	case w.oneIn(3) && len(kind.objects) < crowd:
		return &manifest{kind: kind}
	case w.oneIn(12) && w.appliesFlux:
		return w.essentialManifest()
	default:
		return &manifest{ID: "apps_web" + w.nextVersion() + "_apps_Deployment"}
	}
}

// push makes a commit, of which source-controller tells whichever controller has the Kustomization.
func (w *world) push(index int, manifests ...*manifest) {
	o := w.objects[index]
	o.commit, o.manifests = o.commit+1, manifests
	w.logf("user pushes commit %d of %s, whose apply takes %s", o.commit, o.current.ID, o.takes)
	w.wake(index)
}

// object returns the Flux object that it has made, unless that is gone.
func (m *manifest) object() *item {
	if m.kind == nil || m.ID == "" || m.kind.objects[m.index].current == nil {
		return nil
	}
	return m.kind.objects[m.index]
}

// changeable reports whether it has made a Flux object that a commit may change.
func (m *manifest) changeable() bool { return m.object() != nil && m.object().changeable() }

// apply creates a Flux object. A new commit may change it.
func (m *manifest) apply(newCommit bool) {
	switch w := m.kind; {
	case m.ID == "":
		m.index = w.create()
		r := w.objects[m.index].current
		m.ID = r.Namespace + "_" + r.Name + "_" + w.kind.API.Group + "_" + w.kind.Say.Kind
		w.objects[m.index].inventoryID = m.ID
	case newCommit && m.changeable() && w.oneIn(3):
		w.edit(m.index)
	}
}

func (m *manifest) prune() {
	if m.changeable() && !m.kind.noDeletions {
		m.kind.discard(m.index)
	}
}
