package clone

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"
)

// CheckPodPatch says what is wrong with a patch whatever the main controller is: it may not change what makes a pod a shard.
func (p *Program) CheckPodPatch(patch []byte) error {
	var pod corev1.PodTemplateSpec
	unknown, err := kjson.UnmarshalStrict(patch, &pod, kjson.DisallowUnknownFields)
	if err := errors.Join(append(unknown, err)...); err != nil {
		return fmt.Errorf("is no patch of a pod template (%w): write it as a Deployment's spec.template, with no $patch directive", err)
	}
	var set struct {
		Metadata, Spec map[string]json.RawMessage
	}
	var top map[string]json.RawMessage
	// The patch was just decoded, so these cannot fail.
	_ = json.Unmarshal(patch, &set)
	_ = json.Unmarshal(patch, &top)
	for _, name := range []string{"metadata", "spec"} {
		if string(top[name]) == "null" {
			return fmt.Errorf("has nothing under %s, which would remove all of it: leave it out, or indent what belongs under it", name)
		}
	}
	if err := checkPatchedMetadata(pod.Labels, set.Metadata); err != nil {
		return err
	}
	for _, name := range []string{"hostname", "hostnameOverride", "setHostnameAsFQDN", "hostNetwork"} {
		if set.Spec[name] != nil {
			return fmt.Errorf("changes spec.%s, but a shard's Lease must name its pod: leave it out", name)
		}
	}
	if set.Spec["containers"] != nil && len(pod.Spec.Containers) == 0 {
		return errors.New("removes spec.containers: leave it out, or name a container")
	}
	return p.checkPatchedContainers(pod.Spec.Containers, set.Spec["containers"])
}

// shardMarks are the labels by which a pod is known as a shard's.
var shardMarks = []string{nameLabel, RoleLabel, ManagedByLabel, partOfLabel, appsv1.DefaultDeploymentUniqueLabelKey}

func checkPatchedMetadata(podLabels map[string]string, set map[string]json.RawMessage) error {
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if name != "annotations" && name != "labels" {
			return fmt.Errorf("changes metadata.%s: leave it out, as only labels and annotations may be patched there", name)
		}
	}
	if string(set["labels"]) == "null" {
		return errors.New("has nothing under metadata.labels, which would remove all of them: " +
			"leave it out, or indent what belongs under it")
	}
	for _, label := range shardMarks {
		if _, given := podLabels[label]; given {
			return fmt.Errorf("changes the label %s, by which a shard is known: leave it out", label)
		}
	}
	if problems := metavalidation.ValidateLabels(podLabels, field.NewPath("metadata", "labels")); len(problems) > 0 {
		return fmt.Errorf("has a label that is not valid (%w): correct it", problems[0])
	}
	return nil
}

// shardFlags make a controller a shard, or are how the operator judges one. The others of leader election count too.
var shardFlags = []string{flagSelector, flagAllNamespaces, flagLeaderElection, flagConcurrent, flagMetricsAddr, flagHealthAddr}

func (p *Program) checkPatchedContainers(containers []corev1.Container, text json.RawMessage) error {
	// Only the text shows a field that is null, and so removed.
	var set []map[string]json.RawMessage
	_ = json.Unmarshal(text, &set)
	for i, c := range containers {
		words := strings.Join(slices.Concat(c.Command, c.Args), " ")
		if c.Name == "" {
			return errors.New("has a container without a name: name the one that it patches, which is manager in a standard install")
		}
		if !p.mayPatchController(&c, words) {
			continue
		}
		if set[i]["command"] != nil || string(set[i]["args"]) == "null" {
			return fmt.Errorf("replaces the command of container %s (%q), or removes its args: "+
				"leave them out, and add flags under args", c.Name, words)
		}
		if err := checkAddedFlags(c); err != nil {
			return err
		}
	}
	return nil
}

// mayPatchController reports whether a container in a patch, whose command line is words, may be the controller's.
func (p *Program) mayPatchController(c *corev1.Container, words string) bool {
	// A container that the patch adds has an image.
	if c.Image == "" || c.Name == "manager" || c.Name == p.Say.Program {
		return true
	}
	return strings.Contains(words, flagSelector) || strings.Contains(words, "leader-election")
}

func checkAddedFlags(c corev1.Container) error {
	for i, word := range c.Args {
		head, _, _ := strings.Cut(word, "=")
		name, isFlag := strings.CutPrefix(head, "--")
		valueWithoutFlag := !isFlag && i == 0
		malformed := isFlag && (name == "" || strings.ContainsAny(name, " $"))
		if valueWithoutFlag || malformed {
			return fmt.Errorf("gives container %s the argument %q: "+
				"write each flag as an entry of its own, such as --log-level=debug", c.Name, word)
		}
		if isFlag && (slices.Contains(shardFlags, name) || strings.HasPrefix(name, "leader-election-")) {
			return fmt.Errorf("gives container %s the flag %q, which flux-sharder sets: "+
				"leave it out, and set workers with concurrent", c.Name, word)
		}
	}
	return nil
}
