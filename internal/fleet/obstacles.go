package fleet

import (
	"fmt"
	"maps"
	"slices"

	"flux-sharder/internal/placement"
	"flux-sharder/internal/release"
	"flux-sharder/internal/shard"
)

// reportPlan names what keeps the plan from being carried out.
func (s *step) reportPlan() {
	if s.mode == frozen {
		return
	}
	s.reportPins()
	const most = 20
	for _, pin := range s.Plan.BadPins[:min(len(s.Plan.BadPins), most, s.Count*most)] {
		s.notify(Warning, s.Source.Deployment, "PinIgnored",
			fmt.Sprintf("group %s is pinned to %q, which is not one of the %d shards: the pin is ignored", pin.Group, pin.Key, s.Count),
			"correct --pin or the namespace's annotation "+placement.PinAnnotation+", or raise --shards")
	}
	s.reportUnwanted()
	s.reportStrays()
	s.reportPressure()
	if !s.MainReady && s.mode != parked && slices.ContainsFunc(s.Moves, func(m placement.Move) bool { return m.To == "" }) {
		source := s.Source.Deployment
		s.notify(Warning, source, ReasonMainNotReady,
			"releases are due to return to the main controller, and stay where they are until it is Ready",
			fmt.Sprintf("see why with kubectl -n %s describe deployment/%s", source.Namespace, source.Name))
	}
}

// reportUnwanted names the releases that lose their key although the main controller will not select them.
func (s *step) reportUnwanted() {
	var names []string
	for _, m := range s.Moves {
		if m.To == "" && !s.Scope.Main.Matches(m.Release.Labels) {
			names = append(names, m.Release.String())
		}
	}
	if len(names) > 0 {
		s.notify(Warning, s.Source.Deployment, "MainDoesNotSelect",
			fmt.Sprintf("releases are leaving the shards that the main controller's selector %q does not match: %s", s.Source.SelectorText, some(names)),
			"if no other controller is meant to run them, change their labels or its --watch-label-selector")
	}
}

// reportStrays names the keys whose releases would have no controller once the overlap is mended.
func (s *step) reportStrays() {
	if !s.Overlap {
		return
	}
	var strays []string
	for _, key := range slices.Sorted(maps.Keys(s.Survey.Activity)) {
		other := func(w workload) bool { return w.UID != s.Source.Deployment.UID && w.watches(key) }
		if s.Scope.Disowns(key) && s.Source.Watches(key) && !slices.ContainsFunc(s.others, other) {
			strays = append(strays, fmt.Sprintf("%q", key))
		}
	}
	if len(strays) > 0 {
		s.notify(Warning, s.Source.Deployment, ReasonStrayKeys,
			"the main controller alone runs the releases with these keys, and with the new selector nothing would: "+some(strays),
			"before you change the selector, name those keys in --adopt-keys, or remove the label "+shard.KeyLabel+" from those releases")
	}
}

func (s *step) reportPins() {
	byKey := map[string][]*release.Release{}
	for _, r := range s.Plan.Pins {
		byKey[r.Key] = append(byKey[r.Key], r)
	}
	fix := "remove the label " + shard.KeyLabel + " where that manager declares it: in Git, or in the chart that made the release"
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		pins := byKey[key]
		switch sh := s.Shard(key); {
		case sh == nil || sh.Deployment == nil && !sh.Wanted:
			s.notifyRelease(Warning, pins[0], "PinWithoutShard",
				fmt.Sprintf("there is no %s, so nothing reconciles the releases pinned to it: %s", key, listPins(pins)),
				fix+"; or raise --shards")
		case sh.role == placement.Leaving && sh.State != Emptying:
			s.notify(Warning, sh.Deployment, "ShardPinned",
				fmt.Sprintf("%s cannot be emptied, because releases are pinned to it: %s", key, listPins(pins)), fix)
		}
	}
}

func listPins(pins []*release.Release) string {
	names := make([]string, len(pins))
	for i, r := range pins {
		names[i] = fmt.Sprintf("%s (by %q)", r.ID, r.DeclaredBy)
	}
	return some(names)
}
