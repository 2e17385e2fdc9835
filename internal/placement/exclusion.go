package placement

// Exclusion says why a release is not sharded. "" means that it is.
type Exclusion string

// The reasons to be out of scope. The values are in JSON output and stay as they are.
const (
	ForeignKey       Exclusion = "ForeignKey"
	OtherNamespace   Exclusion = "OtherNamespace"
	NotMains         Exclusion = "MainDoesNotSelect"
	System           Exclusion = "SystemNamespace"
	OwnRelease       Exclusion = "OwnRelease"
	NotSelected      Exclusion = "ReleaseNotSelected"
	NamespaceLeftOut Exclusion = "NamespaceNotSelected"
	NotTenants       Exclusion = "NoTenant"
	NoKey            Exclusion = "NoKey"
	NamespaceUnknown Exclusion = "NamespaceUnknown"
)

var exclusionPhrases = map[Exclusion]string{
	ForeignKey:       "has a key that is not ours",
	OtherNamespace:   "is outside the one namespace that helm-controller watches",
	NotMains:         "does not match the main controller's selector",
	System:           "installs into kube-system or Flux's namespace",
	OwnRelease:       "installs flux-sharder itself",
	NotSelected:      "does not match --release-selector",
	NamespaceLeftOut: "is in a namespace that does not match --namespace-selector",
	NotTenants:       "belongs to the platform and to no tenant",
	NoKey:            "is a tenant's and has no key",
	NamespaceUnknown: "is in a namespace that has not been seen yet",
}

// Phrase completes the sentence "the release …".
func (e Exclusion) Phrase() string { return exclusionPhrases[e] }
