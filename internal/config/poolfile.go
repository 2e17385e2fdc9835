package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"flux-sharder/internal/manifest"
)

// poolsFile is what --pools names.
type poolsFile struct {
	Pools []poolEntry `json:"pools"`
}

func readPoolsFile(path string) (*poolsFile, error) {
	file, err := os.Open(path) //nolint:gosec // The user names their own file.
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	pools, err := manifest.ReadOne[poolsFile](file, maxPoolsBytes)
	if err != nil {
		return nil, err
	}
	if pools.Pools == nil {
		return nil, errors.New("it has no list of pools")
	}
	return pools, nil
}

type poolEntry struct {
	Name              string       `json:"name"`
	Kind              string       `json:"kind,omitempty"`
	Shards            scalar       `json:"shards,omitempty"`
	MinShards         *wholeNumber `json:"minShards,omitempty"`
	MaxShards         *wholeNumber `json:"maxShards,omitempty"`
	ObjectsPerShard   *wholeNumber `json:"objectsPerShard,omitempty"`
	NamespaceSelector poolSelector `json:"namespaceSelector,omitzero"`
	Selector          poolSelector `json:"selector,omitzero"`
	GroupBy           string       `json:"groupBy,omitempty"`
	Concurrent        *wholeNumber `json:"concurrent,omitempty"`
	FallbackAfter     scalar       `json:"fallbackAfter,omitempty"`
	Resources         struct {
		Requests map[corev1.ResourceName]scalar `json:"requests,omitempty"`
		Limits   map[corev1.ResourceName]scalar `json:"limits,omitempty"`
	} `json:"resources,omitzero"`
	PodPatch json.RawMessage `json:"podPatch,omitempty"`
}

var errNoValue = errors.New("it has no value: give it one, or leave it out")

// scalar is a value that people write with quotes or without.
type scalar string

func (s *scalar) UnmarshalJSON(text []byte) error {
	switch text[0] {
	case 'n':
		return errNoValue
	case '"':
		return json.Unmarshal(text, (*string)(s))
	default:
		*s = scalar(text)
		return nil
	}
}

// wholeNumber is an integer that people write with quotes or without.
type wholeNumber int

func (n *wholeNumber) UnmarshalJSON(text []byte) error {
	value, err := strconv.Atoi(strings.Trim(string(text), `"`))
	if err != nil {
		return errors.New("it must be a whole number")
	}
	*n = wholeNumber(value)
	return nil
}

// or returns the number, or fallback if none was given.
func (n *wholeNumber) or(fallback int) int {
	if n == nil {
		return fallback
	}
	return int(*n)
}

// poolSelector is a label selector, written as kubectl takes it or as a manifest has it. It is stored as the former.
type poolSelector struct {
	given bool
	text  string
}

func (s poolSelector) MarshalJSON() ([]byte, error) { return json.Marshal(s.text) }

func (s *poolSelector) UnmarshalJSON(text []byte) error {
	s.given = true
	switch text[0] {
	case 'n':
		// To read a selector that has lost its value as none would widen the pool.
		return errNoValue
	case '"':
		return json.Unmarshal(text, &s.text)
	case '{':
		return s.readMap(text)
	default:
		return errors.New("write it in quotes as in \"team=a\", or as matchLabels: {team: a}")
	}
}

func (s *poolSelector) readMap(text []byte) error {
	var written metav1.LabelSelector
	unknown, err := kjson.UnmarshalStrict(text, &written, kjson.DisallowUnknownFields)
	if err != nil || len(unknown) > 0 {
		return errors.New("write matchLabels: {team: a}, or matchExpressions with key, operator and values, " +
			"and put numbers and true or false in quotes")
	}
	// The API's type reads a label that has lost its value as one whose value is empty.
	var values struct{ MatchLabels map[string]scalar }
	if err := json.Unmarshal(text, &values); err != nil {
		return errors.New(`a label has no value: give it one, or write "" for the empty one`)
	}
	selector, err := metav1.LabelSelectorAsSelector(&written)
	if err != nil {
		return fmt.Errorf("it is no label selector (%w)", err)
	}
	s.text = selector.String()
	return nil
}
