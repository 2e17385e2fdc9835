package placement

import (
	"slices"

	"flux-sharder/internal/object"
)

// Adopts reports whether key is a placeholder.
func (s *Scope) Adopts(key string) bool {
	return key != object.MainKey && slices.Contains(s.AdoptKeys, key)
}

// Owns reports whether a key is that of one of our shards, which need not exist,
// or that of a shard which we retire.
func (s *Scope) Owns(key string) bool {
	if !s.Pools.Has(key) {
		return s.Retiring[key] && !s.Adopts(key)
	}
	foreign, known := s.Foreign[key]
	return !foreign && (known || !s.Unsure)
}

// Disowns reports whether key is someone else's: set, and neither ours nor a placeholder.
func (s *Scope) Disowns(key string) bool {
	return key != object.MainKey && !s.Adopts(key) && !s.Owns(key)
}

// Pinned reports whether something keeps declaring the object's key, so that
// changing it would start a fight.
func (s *Scope) Pinned(o *object.Object) bool {
	return o.DeclaredBy != "" && !s.Adopts(o.Key) && (s.GroupBy.Profile == nil || o.DeclaredBy != s.GroupBy.Profile.NoPinsBy)
}

// Narrowed reports whether the install's controllers see only some objects, whatever their keys.
// Another Flux may run the rest, with an operator that uses the same keys.
func (s *Scope) Narrowed() bool {
	return s.OwnNamespaceOnly || s.Main != nil && !s.Main.Empty()
}

// OfOtherInstall reports whether o is none of this install's: no controller of it selects o, and we did not give it a key.
func (s *Scope) OfOtherInstall(o *object.Object) bool {
	if s.NoController {
		// Nothing shows what Flux selected, so only the name of another install can tell.
		return o.KeyWritten != 0 && o.Install != "" && o.Install != s.FluxNamespace
	}
	return s.unwatched(o) != "" && !s.wroteKey(o)
}

// wroteKey reports whether this install gave o its key, and neither another flux-sharder nor anybody else.
func (s *Scope) wroteKey(o *object.Object) bool {
	switch {
	case o.KeyWritten == 0:
		return false
	case o.Install != "":
		return o.Install == s.FluxNamespace
	default:
		// The key is from a time when its writer saw all objects, or from a release that named no install.
		// We write none before we have a shard.
		return o.KeyWritten > s.ShardedSince
	}
}

func (s *Scope) unwatched(o *object.Object) Exclusion {
	switch {
	case s.OwnNamespaceOnly && o.Namespace != s.FluxNamespace:
		return OtherNamespace
	case s.Main != nil && !s.Main.Matches(o.Labels):
		return NotMains
	default:
		return ""
	}
}
