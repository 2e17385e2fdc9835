package fakeflux

import (
	"fmt"
	"slices"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"flux-sharder/test/model"
)

const clock = "15:04:05.000"

// Action is one run of a Helm action, or one Step of a Kustomization, by a simulated controller.
type Action struct {
	Release    string
	Controller string // the Deployment's name
	Name       string // install, upgrade, test, rollback, unlock, uninstall or a Step
	Start, End time.Time
	Failed     bool
}

// Running reports whether the action has yet to end.
func (a Action) Running() bool { return a.End.IsZero() }

// String describes the action on one line.
func (a Action) String() string {
	outcome := "ended " + a.End.Format(clock)
	if a.Running() {
		outcome = "running"
	} else if a.Failed {
		outcome = "failed " + a.End.Format(clock)
	}
	return fmt.Sprintf("%s %s of %s on %s, %s", a.Start.Format(clock), a.Name, a.Release, a.Controller, outcome)
}

// HarmKind names a way to harm an object.
type HarmKind string

const (
	// Overlap is an action that began while another controller, not frozen, was running one.
	Overlap HarmKind = "two controllers at once"
	// Unlocked is a pending revision that a controller marked as failed.
	Unlocked = HarmKind(model.Unlocked)
	// Aborted is an action whose process was stopped or killed.
	Aborted HarmKind = "aborted"
	// HistoryLost is a stored revision that status.history lacks, which forces an upgrade.
	HistoryLost = HarmKind(model.HistoryLost)
	// Uninstalled is the uninstall of a revision that the controller did not know of.
	Uninstalled = HarmKind(model.Uninstalled)
	// Outdated is the apply of a commit over a later one.
	Outdated HarmKind = "old revision applied over a new one"
	// Unpruned is an applied object that the inventory lacks, so that it will never be pruned.
	Unpruned HarmKind = "lost from the inventory"
	// FalseAlarm is the failure that kustomize-controller reports when it loses an object between two steps.
	FalseAlarm = HarmKind(model.FalseAlarm)
)

// Harm is something that a move must never cause.
type Harm struct {
	Kind       HarmKind
	Release    string
	Controller string // the Deployment's name
	Time       time.Time
}

// String describes the harm on one line.
func (h Harm) String() string {
	return fmt.Sprintf("%s %s on %s: %s", h.Time.Format(clock), h.Release, h.Controller, h.Kind)
}

// revision is the latest stored version of a Helm release.
type revision struct {
	snapshot *helmv2.Snapshot
	values   Values
}

// run is an Action with what the controllers need to know of it.
type run struct {
	Action
	by    *container
	letGo chan struct{} // non-nil while held
}

// Storage is an in-memory Helm storage that records what is done to it. Like Helm's, it does not
// keep two controllers apart.
type Storage struct {
	mu        sync.Mutex
	revisions map[string]revision // by storage namespace and Helm release name
	applied   map[string]applied  // by Kustomization
	runs      []*run
	open      map[string][]*run // by object
	harms     []Harm
}

func newStorage() *Storage {
	return &Storage{revisions: map[string]revision{}, applied: map[string]applied{}, open: map[string][]*run{}}
}

// Actions returns the actions on the given releases, or on all if none is given, oldest first.
func (s *Storage) Actions(releases ...string) []Action {
	s.mu.Lock()
	defer s.mu.Unlock()
	var actions []Action
	for _, r := range s.runs {
		if len(releases) == 0 || slices.Contains(releases, r.Release) {
			actions = append(actions, r.Action)
		}
	}
	return actions
}

func (s *Storage) begin(by *container, release, name string, hold bool) *run {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &run{Action: Action{Release: release, Controller: by.deployment, Name: name, Start: time.Now()}, by: by}
	if hold {
		r.letGo = make(chan struct{})
	}
	if slices.ContainsFunc(s.open[release], func(other *run) bool { return !other.by.gate.shut() }) {
		s.harms = append(s.harms, Harm{Overlap, release, by.deployment, r.Start})
	}
	s.runs = append(s.runs, r)
	s.open[release] = append(s.open[release], r)
	return r
}

func (s *Storage) end(r *run, failed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.End, r.Failed = time.Now(), failed
	s.open[r.Release] = slices.DeleteFunc(s.open[r.Release], func(other *run) bool { return other == r })
}

func (s *Storage) harm(kind HarmKind, by *container, release string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.harms = append(s.harms, Harm{kind, release, by.deployment, time.Now()})
}

func (s *Storage) recordedHarms() []Harm {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.harms)
}

// held counts the release's held actions, and lets them go if asked to.
func (s *Storage) held(release string, letGo bool) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.open[release] {
		if r.letGo == nil {
			continue
		}
		select {
		case <-r.letGo:
		default:
			n++
			if letGo {
				close(r.letGo)
			}
		}
	}
	return n
}

func (s *Storage) latest(key string) revision {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.revisions[key]
}

// put stores r, unless a later version has overtaken it.
func (s *Storage) put(key string, r revision) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stored := s.revisions[key].snapshot; stored == nil || r.snapshot.Version >= stored.Version {
		s.revisions[key] = r
	}
}

func (s *Storage) remove(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.revisions, key)
}

// applied is what a Kustomization has in the cluster.
type applied struct {
	commit *artifact
	ids    []string
}

func (s *Storage) lastApplied(name string) *artifact {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.applied[name].commit
}

// replace records an apply by a controller whose inventory had the known IDs, and returns the harm in it.
func (s *Storage) replace(name string, known []string, now applied) (harms []HarmKind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	was := s.applied[name]
	if s.applied[name] = now; was.commit == nil || now.commit == nil {
		return nil
	}
	if was.commit.number > now.commit.number {
		harms = append(harms, Outdated)
	}
	if slices.ContainsFunc(was.ids, func(id string) bool { return !slices.Contains(known, id) && !slices.Contains(now.ids, id) }) {
		harms = append(harms, Unpruned)
	}
	return harms
}
