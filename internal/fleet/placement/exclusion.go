package placement

// Exclusion says why an object is not sharded. "" means that it is.
type Exclusion string

// The reasons to be out of scope. The values are in JSON output and stay as they are.
const (
	ForeignKey       Exclusion = "ForeignKey"
	OtherNamespace   Exclusion = "OtherNamespace"
	NotMains         Exclusion = "MainDoesNotSelect"
	OtherController  Exclusion = "OtherController"
	KeyRemoved       Exclusion = "KeyRemoved"
	System           Exclusion = "SystemNamespace"
	OwnRelease       Exclusion = "OwnRelease"
	Ancestor         Exclusion = "AppliesEssential"
	Dependency       Exclusion = "NeededByEssential"
	Linked           Exclusion = "DependsOnConfined"
	NotSelected      Exclusion = "ReleaseNotSelected"
	NamespaceLeftOut Exclusion = "NamespaceNotSelected"
	NamespaceUnknown Exclusion = "NamespaceUnknown"
)

var exclusionPhrases = map[Exclusion]string{
	ForeignKey:       "has a key that is not ours",
	OtherNamespace:   "is outside the one namespace that {program} watches",
	NotMains:         "does not match the main controller's selector",
	OtherController:  "matches the selector of another {program}",
	KeyRemoved:       "keeps having its key taken off by someone else",
	System:           "installs into kube-system or Flux's namespace",
	OwnRelease:       "installs flux-sharder or Flux itself",
	Ancestor:         "applies another {object} that must stay with the main controller",
	Dependency:       "is a dependency of another {object} that must stay with the main controller",
	Linked:           "is at one end of a dependsOn, which this version of {program} cannot follow to another shard",
	NotSelected:      "does not match --{selector}",
	NamespaceLeftOut: "is in a namespace that does not match --{prefix}namespace-selector",
	NamespaceUnknown: "is in a namespace that has not been seen yet",
}

// Phrase completes the sentence "the object …", as a format for a kind's words.
func (s *Scope) Phrase(e Exclusion) string {
	if profile := s.GroupBy.Profile; profile != nil && profile.Phrases[e] != "" {
		return profile.Phrases[e]
	}
	return exclusionPhrases[e]
}
