package fleet

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/liveness"
	"flux-sharder/internal/shard"
)

// mode is how much the state of the install lets us do.
type mode uint8

const (
	// sound allows everything.
	sound mode = iota
	// coasting has no template, because the source is gone or cannot be cloned.
	// The shards that exist are used, and none is created, rolled or deleted.
	coasting
	// overlapping means that the main controller would run our releases too. Keys
	// come off, and nothing else happens.
	overlapping
	// parked means that the source has no replicas. Shards follow it, and nothing moves.
	parked
	// frozen changes nothing at all.
	frozen
)

// install is what the source Deployment and the Services amount to.
type install struct {
	// inputs identifies the versions that it was read from.
	inputs   string
	source   *shard.Source
	template *shard.Template
	// missing means that source is the last one seen.
	missing, tooOld    bool
	problems, warnings []shard.Problem
}

func (d *Decider) readInstall(snap *Snapshot) {
	var versions []string
	for i := range snap.Deployments {
		versions = append(versions, string(snap.Deployments[i].UID)+snap.Deployments[i].ResourceVersion)
	}
	for i := range snap.Services {
		versions = append(versions, string(snap.Services[i].UID)+snap.Services[i].ResourceVersion)
	}
	slices.Sort(versions)
	next := install{inputs: snap.APIServerIP + "," + strings.Join(versions, ",")}
	if next.inputs == d.install.inputs {
		return
	}
	next.source, next.problems = shard.FindSource(snap.Deployments, d.settings.Namespace, d.settings.Source)
	switch {
	case next.source != nil:
		next.problems = next.source.CheckVersion()
		next.tooOld = len(next.problems) > 0
		template, problems := shard.Clone(next.source,
			shard.Surroundings{Services: snap.Services, APIServerIP: snap.APIServerIP}, d.settings.Clone)
		next.template, next.problems, next.warnings = template, append(next.problems, problems...), next.source.Warnings()
	case next.problems[0].Reason == shard.ReasonNoSource && !d.install.tooOld:
		next.source, next.missing = d.install.source, true
	}
	d.install = next
}

// withoutKey drops a selector's requirements on the key label.
func withoutKey(selector labels.Selector) labels.Selector {
	requirements, _ := selector.Requirements()
	return labels.NewSelector().Add(slices.DeleteFunc(slices.Clone(requirements),
		func(r labels.Requirement) bool { return r.Key() == shard.KeyLabel })...)
}

// timing is the shards' leader election settings, which are the source's.
func (d *Decider) timing() liveness.Timing {
	if d.install.source == nil {
		return defaultTiming
	}
	return liveness.Timing{Duration: d.install.source.LeaseDuration, Retry: d.install.source.RetryPeriod}
}

// judgeInstall sets the mode, and reports everything that is wrong with the install.
func (s *step) judgeInstall() {
	in := &s.install
	s.Source, s.Template = in.source, in.template
	if in.source == nil {
		s.mode, s.Blocked = frozen, true
		s.report(Error, nil, in.problems)
		return
	}
	about := in.source.Deployment
	s.MainReady = !in.missing && !scaledToZero(about) && about.Status.ReadyReplicas > 0
	problems := in.problems
	if s.Count == 0 && !in.missing && !in.tooOld {
		problems = nil // handing back needs no template
	} else {
		for _, p := range in.warnings {
			s.Notices = append(s.Notices, Notice{Severity: Warning, Problem: p, Deployment: about, Remark: true})
		}
	}
	overlap := in.source.CheckSelector(s.keysInUse())
	s.report(Error, about, problems)
	s.report(Error, about, overlap)
	s.Overlap = len(overlap) > 0
	s.Blocked = len(problems) > 0 || s.Overlap
	s.mode = s.chooseMode(len(problems) > 0, len(overlap) > 0)
}

func (s *step) chooseMode(noTemplate, overlap bool) mode {
	source := s.install.source.Deployment
	switch {
	case s.install.tooOld:
		return frozen
	case overlap && (!s.settings.Preview || noTemplate):
		return overlapping
	case scaledToZero(source):
		s.Parked = true
		s.notify(Warning, source, ReasonParked,
			fmt.Sprintf("%s has no replicas: the shards follow it as they become idle, or else after %s, and no release moves", source.Name, s.parkWait()),
			"scale it up again, and the shards return")
		return parked
	case !overlap && s.oldMainPod() != "":
		s.notify(Warning, source, "SourceRollingOut",
			fmt.Sprintf("pod %s still has a --watch-label-selector that matches the shards' releases: nothing is labelled", s.oldMainPod()),
			"wait for the rollout of "+source.Name+" to finish")
		return frozen
	case noTemplate:
		return coasting
	default:
		return sound
	}
}

// keysInUse are the keys that the main controller must not watch.
func (s *step) keysInUse() []string {
	var keys []string
	for _, sh := range s.Shards {
		if s.Count > 0 && !sh.Foreign && (sh.Wanted || sh.managed()) {
			keys = append(keys, sh.Key)
		}
	}
	return keys
}

// oldMainPod names a pod of the source that overlaps the shards although its template no longer does.
func (s *step) oldMainPod() string {
	pods := s.workloads.readings[s.install.source.Deployment.UID].pods
	if pods == nil {
		return ""
	}
	keys := s.keysInUse()
	for _, p := range s.workloads.pods {
		// A shard made by hand may have the source's pod labels, but names its keys.
		if pods.Matches(labels.Set(p.Labels)) && len(p.controller.Keys()) == 0 && !p.overdue(s.now) && slices.ContainsFunc(keys, p.watches) {
			return p.Name
		}
	}
	return ""
}
