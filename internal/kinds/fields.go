package kinds

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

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
	// No name or key is longer than this, but the CRDs do not say so, and a group's name is stored.
	const longest = 253
	switch {
	case k == nil:
		return ""
	case k.SecretRef.Name == "":
		return fmt.Sprintf("%s/configmap/%.*s", namespace, longest, k.ConfigMapRef.Name)
	case k.SecretRef.Key == "" || k.SecretRef.Key == "value" || k.SecretRef.Key == "value.yaml":
		return fmt.Sprintf("%s/secret/%.*s", namespace, longest, k.SecretRef.Name)
	default:
		return fmt.Sprintf("%s/secret/%.*s/%.*s", namespace, longest, k.SecretRef.Name, longest, k.SecretRef.Key)
	}
}

// Duration reads one. The cap, which is also what cannot be read, keeps arithmetic on it from overflowing.
func Duration(text string) time.Duration {
	const longest = 365 * 24 * time.Hour
	d, err := time.ParseDuration(text)
	if err != nil {
		return longest
	}
	return min(d, longest)
}

var address = regexp.MustCompile(`https?://[\w.:\[\]-]{1,260}`)

// Address returns the server that a message about a failed download names, or "".
func Address(message string) string { return strings.Clone(address.FindString(message)) }
