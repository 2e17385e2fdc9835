package clone

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	kjson "sigs.k8s.io/json"
)

// CheckPodPatch says what is wrong with a patch whatever the main controller is: it may not change what makes a pod a shard.
func (p *Program) CheckPodPatch(patch []byte) error {
	var pod corev1.PodTemplateSpec
	unknown, err := kjson.UnmarshalStrict(patch, &pod, kjson.DisallowUnknownFields)
	if err = errors.Join(append(unknown, err)...); err != nil {
		return fmt.Errorf("is no patch of a pod template (%w): write it as a Deployment's spec.template, with no $patch directive", err)
	}
	var set struct {
		Metadata, Spec map[string]json.RawMessage
	}
	var top map[string]json.RawMessage
	_, _ = json.Unmarshal(patch, &set), json.Unmarshal(patch, &top) // it was just read
	for _, field := range []string{"metadata", "spec"} {
		if string(top[field]) == "null" {
			return fmt.Errorf("has nothing under %s, which would remove all of it: leave it out, or indent what belongs under it", field)
		}
	}
	for _, field := range slices.Sorted(maps.Keys(set.Metadata)) {
		if field != "annotations" {
			return fmt.Errorf("changes metadata.%s, by which a shard is known: leave it out, as only annotations may be patched there", field)
		}
	}
	for _, field := range []string{"hostname", "hostnameOverride", "setHostnameAsFQDN", "hostNetwork"} {
		if set.Spec[field] != nil {
			return fmt.Errorf("changes spec.%s, but a shard's Lease must name its pod: leave it out", field)
		}
	}
	if set.Spec["containers"] != nil && len(pod.Spec.Containers) == 0 {
		return errors.New("removes spec.containers: leave it out, or name a container")
	}
	return p.checkPatchedContainers(pod.Spec.Containers, set.Spec["containers"])
}

func (p *Program) checkPatchedContainers(containers []corev1.Container, text json.RawMessage) error {
	// Only the text shows a field that is null, and so removed.
	var set []map[string]json.RawMessage
	_ = json.Unmarshal(text, &set)
	for i, c := range containers {
		words := strings.Join(slices.Concat(c.Command, c.Args), " ")
		// One that is added has an image. The lists of any other are replaced whole.
		own := c.Image == "" || c.Name == "manager" || c.Name == p.Say.Program || strings.Contains(words, flagSelector) || strings.Contains(words, "leader-election")
		switch {
		case c.Name == "":
			return errors.New("has a container without a name: name the one that it patches, which is manager in a standard install")
		case own && (set[i]["command"] != nil || set[i]["args"] != nil):
			return fmt.Errorf("replaces the args or command of container %s (%q), and so --%s and --%s: leave them out, and set workers with concurrent", c.Name, words, flagSelector, flagLeaderElection)
		}
	}
	return nil
}

// patchPod applies a patch to a shard's template, whose controller stays its first container.
func (p *Program) patchPod(template *corev1.PodTemplateSpec, patch []byte) error {
	if len(patch) == 0 {
		return nil
	}
	original, _ := json.Marshal(template) // API types always encode
	merged, err := strategicpatch.StrategicMergePatch(original, patch, corev1.PodTemplateSpec{})
	var patched corev1.PodTemplateSpec
	if err == nil {
		err = json.Unmarshal(merged, &patched)
	}
	if err != nil {
		return err
	}
	was, containers := template.Spec.Containers[0], patched.Spec.Containers
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == was.Name })
	if i < 0 || !slices.Equal(containers[i].Args, was.Args) || !slices.Equal(containers[i].Command, was.Command) || !maps.Equal(patched.Labels, template.Labels) {
		return fmt.Errorf("it changes the labels of the pod, or the args or command of container %s", was.Name)
	}
	patched.Spec.Containers = slices.Concat(containers[i:i+1], containers[:i], containers[i+1:])
	if j := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Image == "" }); j >= 0 {
		return fmt.Errorf("it adds a container %s without an image; the controller's container is called %s", containers[j].Name, was.Name)
	}
	if added := p.lookalikes(&patched.Spec).Difference(p.lookalikes(&template.Spec)); added.Len() > 0 {
		return fmt.Errorf("its container %s would be a second %s, with no selector; the controller's container is called %s", sets.List(added)[0], p.Say.Program, was.Name)
	}
	if p.controllerIndex(&patched.Spec) != 0 {
		return fmt.Errorf("container %s would no longer be known to run %s", was.Name, p.Say.Program)
	}
	*template = patched
	return nil
}

// lookalikes names the containers that seem to run the program.
func (p *Program) lookalikes(pod *corev1.PodSpec) sets.Set[string] {
	names := sets.New[string]()
	for _, c := range slices.Concat(pod.Containers, pod.InitContainers) {
		if p.controllerIndex(&corev1.PodSpec{Containers: []corev1.Container{c}}) == 0 {
			names.Insert(c.Name)
		}
	}
	return names
}
