package fleet

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/liveness"
	"flux-sharder/internal/placement"
	"flux-sharder/internal/shard"
)

// AdoptedAnnotation is on a shard that was taken over under a name of its own. Its
// value is "<name>=<key>", so that a copy of the Deployment is not taken for ours.
const AdoptedAnnotation = "flux-sharder/adopted"

// tenure is whose a Deployment is.
type tenure uint8

const (
	owned tenure = iota
	// adopting is someone else's shard that becomes ours with its first roll.
	adopting
	// retiring is someone else's that cannot become one of ours: it is emptied, then deleted.
	retiring
	foreign
)

// ownKey returns the key that we run a Deployment for, if we do.
func ownKey(d *appsv1.Deployment) (string, bool) {
	manager, labelled := d.Labels[shard.ManagedByLabel]
	if _, stored := d.Annotations[StoredAnnotation]; manager != shard.Manager && (labelled || !stored) {
		return "", false
	}
	if key, ok := strings.CutPrefix(d.Annotations[AdoptedAnnotation], d.Name+"="); ok && isShardKey(key) {
		return key, true
	}
	return shard.KeyOfName(d.Name)
}

func isShardKey(key string) bool {
	_, ok := shard.Index(key)
	return ok
}

// declaredBy returns the label or annotation by which a GitOps tool claims a Deployment, or "".
func declaredBy(d *appsv1.Deployment) string {
	for _, name := range []string{
		"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name", "meta.helm.sh/release-name",
		"fluxcd.controlplane.io/name", "resourceset.fluxcd.controlplane.io/name", "instance.timoni.sh/name",
		"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance",
	} {
		if d.Labels[name] != "" || d.Annotations[name] != "" {
			return name
		}
	}
	return ""
}

// tenureOf says whose a Deployment is, and for which keys it stands.
func (s *step) tenureOf(w workload) (tenure, []string) {
	declared := declaredBy(w.Deployment) != ""
	if key, ok := ownKey(w.Deployment); ok && !declared {
		return owned, []string{key}
	}
	var keys []string
	if w.controller != nil && s.install.source != nil {
		keys = w.controller.Keys()
	}
	legacy := w.Name == legacyShard && s.settings.Policy.GroupBy.Cozystack()
	switch {
	case len(keys) == 0 || declared || !s.settings.AdoptShards && !legacy:
		return foreign, s.keysBlockedBy(w)
	case len(keys) == 1 && isShardKey(keys[0]):
		return adopting, keys
	default:
		return retiring, keys
	}
}

// keysBlockedBy returns the shard keys that someone else's Deployment selects.
func (s *step) keysBlockedBy(w workload) (keys []string) {
	if w.controller == nil || s.install.source == nil {
		return nil
	}
	if named := w.controller.Keys(); len(named) > 0 {
		return slices.DeleteFunc(named, func(key string) bool { return !isShardKey(key) })
	}
	for i := range s.Count {
		if w.watches(shard.Key(i)) {
			keys = append(keys, shard.Key(i))
		}
	}
	return keys
}

// reportForeign names each helm-controller that we leave alone and might not have to.
func (s *step) reportForeign() {
	for _, w := range s.workloads.deployments {
		if s.Source != nil && s.Count > 0 && w.UID != s.Source.Deployment.UID {
			s.reportIfForeign(w)
		}
	}
}

func (s *step) reportIfForeign(w workload) {
	blocks := slices.ContainsFunc(s.Shards, func(sh *Shard) bool { return sh.Foreign && sh.Wanted && sh.Deployment.UID == w.UID })
	isShard := w.controller != nil && len(w.controller.Keys()) > 0
	switch by := declaredBy(w.Deployment); {
	case by != "" && (blocks || isShard && s.settings.AdoptShards):
		s.notify(Warning, w.Deployment, "ShardDeclared",
			fmt.Sprintf("Deployment %s is still declared in Git or a chart, as its %s shows: it and its releases are left alone", w.Name, by),
			fmt.Sprintf("turn pruning off for it, remove it from there, then take %s off it and use --adopt-shards", by))
	case blocks && isShard && !s.settings.AdoptShards:
		s.notify(Warning, w.Deployment, "ForeignShard",
			fmt.Sprintf("Deployment %s is a shard that is not ours: it and its releases are left alone", w.Name),
			"pass --adopt-shards to take it over in place")
	case blocks:
		s.notify(Warning, w.Deployment, "ForeignShard",
			fmt.Sprintf("Deployment %s has the name or the key of one of our shards and cannot be taken over: it and those releases are left alone", w.Name),
			"delete it, or give it another name and selector")
	}
}

// retire deletes each Deployment that cannot become a shard, once all its keys are empty.
func (s *step) retire() {
	for _, w := range s.workloads.deployments {
		sh := s.shardOf(w)
		if sh != nil && sh.tenure == retiring && sh.Health.State == liveness.Dead && !scaledToZero(w.Deployment) {
			s.notify(Warning, w.Deployment, "RetiringShardDown",
				fmt.Sprintf("Deployment %s is not Ready and cannot be fenced: the releases that it left marked as running stay on it", w.Name),
				"scale it to zero, and they move")
		}
		if sh == nil || sh.tenure != retiring || w.DeletionTimestamp != nil ||
			slices.ContainsFunc(w.controller.Keys(), func(key string) bool { return s.Survey.On(key).Releases > 0 }) {
			continue
		}
		s.Changes = append(s.Changes, Change{
			Kind: Delete, Key: sh.Key, From: w.Deployment, Only: IfEmpty, Selector: w.controller.SelectorText,
			Reason: "ShardRetired", Message: fmt.Sprintf("deleted %s, whose releases have all moved to the shards", w.Name),
		})
	}
}

func (s *step) shardOf(w workload) *Shard {
	for _, sh := range s.Shards {
		if sh.Deployment != nil && sh.Deployment.UID == w.UID {
			return sh
		}
	}
	return nil
}

// assignByTenure deals with Deployments that are not to be shards, and reports whether this is one.
func assignByTenure(sh *Shard) bool {
	switch sh.tenure {
	case foreign:
		sh.is(Foreign, placement.Holding, "")
	case retiring:
		sh.is(Retiring, placement.Leaving, placement.Retire)
	default:
		return false
	}
	return true
}
