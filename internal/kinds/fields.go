package kinds

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"flux-sharder/internal/object"
)

// longestName is where references are cut off. No name or key is longer, but the CRDs do not say so, and references are kept.
const longestName = 253

// KubeConfig is the field by which an object targets another cluster.
type KubeConfig struct {
	SecretRef struct {
		Name string `json:"name"`
		Key  string `json:"key"`
	} `json:"secretRef"`
	ConfigMapRef struct {
		Name string `json:"name"`
	} `json:"configMapRef"`
}

// Cluster names the cluster by the reference of an object in a namespace. It is "" for this one.
func (k *KubeConfig) Cluster(namespace string) string {
	switch {
	case k == nil:
		return ""
	case k.SecretRef.Name == "":
		return fmt.Sprintf("%s/configmap/%.*s", namespace, longestName, k.ConfigMapRef.Name)
	case k.SecretRef.Key == "" || k.SecretRef.Key == "value" || k.SecretRef.Key == "value.yaml":
		return fmt.Sprintf("%s/secret/%.*s", namespace, longestName, k.SecretRef.Name)
	default:
		return fmt.Sprintf("%s/secret/%.*s/%.*s", namespace, longestName, k.SecretRef.Name, longestName, k.SecretRef.Key)
	}
}

// Duration parses a duration and caps it at a year, so that arithmetic on it cannot overflow.
// Text that cannot be parsed counts as a year.
func Duration(text string) time.Duration {
	const longest = 365 * 24 * time.Hour
	d, err := time.ParseDuration(text)
	if err != nil {
		return longest
	}
	return min(d, longest)
}

// SourceRef is the field by which an object names the source of its artifact.
type SourceRef struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Source returns what the reference of an object in a namespace names.
func (r SourceRef) Source(namespace string) object.Source {
	if r.Name == "" {
		return object.Source{}
	}
	return object.Source{
		Name:     fmt.Sprintf("%s/%.*s/%.*s", r.Kind, longestName, cmp.Or(r.Namespace, namespace), longestName, r.Name),
		External: r.Kind == "ExternalArtifact",
	}
}

// DownloadFailure recognises the message that a controller writes when a request for an artifact has failed.
type DownloadFailure struct{ pattern *regexp.Regexp }

// NewDownloadFailure takes the words with which such a message begins, up to the artifact's URL. Other messages with the
// same reason quote names and paths from the object's spec, so a URL anywhere else may be any that its owner has written.
func NewDownloadFailure(openings ...string) DownloadFailure {
	quoted := make([]string, len(openings))
	for i, opening := range openings {
		quoted[i] = regexp.QuoteMeta(opening)
	}
	return DownloadFailure{pattern: regexp.MustCompile(`^(?:` + strings.Join(quoted, "|") + `)(https?://[\w.:\[\]-]{1,260})/`)}
}

// Address returns the server that a message names, or "" if it is not about a failed download.
func (f DownloadFailure) Address(message string) string {
	match := f.pattern.FindStringSubmatch(message)
	if match == nil {
		return ""
	}
	return strings.Clone(match[1])
}
