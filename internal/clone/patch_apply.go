package clone

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// patchPod applies a patch to a shard's template, whose controller stays its first container.
// services are those that must not come to select the pod.
func (m *Main) patchPod(template *corev1.PodTemplateSpec, patch []byte, services []corev1.Service) error {
	if len(patch) == 0 {
		return nil
	}
	original, _ := json.Marshal(template) // API types always encode.
	merged, err := strategicpatch.StrategicMergePatch(original, patch, corev1.PodTemplateSpec{})
	if err != nil {
		return err
	}
	var given, patched corev1.PodTemplateSpec
	if err := errors.Join(json.Unmarshal(patch, &given), json.Unmarshal(merged, &patched)); err != nil {
		return err
	}
	replaceAlternatives(&patched.Spec, &given.Spec)

	was := &template.Spec.Containers[0]
	containers := patched.Spec.Containers
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == was.Name })
	if i < 0 || !slices.Equal(containers[i].Command, was.Command) {
		return fmt.Errorf("it changes the command of container %s", was.Name)
	}
	// The controller's flags are added to. Of two values for one flag, it takes the last.
	containers[i].Args = was.Args
	if added := containerNamed(&given.Spec, was.Name); added != nil {
		if err := checkAddedFlags(*added); err != nil {
			return fmt.Errorf("it %w", err)
		}
		containers[i].Args = slices.Concat(was.Args, added.Args)
	}
	patched.Spec.Containers = slices.Concat(containers[i:i+1], containers[:i], containers[i+1:])

	if err := m.program.checkController(&template.Spec, &patched.Spec); err != nil {
		return err
	}
	if err := checkFits(&patched.Spec); err != nil {
		return err
	}
	if err := m.checkPodLabels(template.Labels, patched.Labels, services); err != nil {
		return err
	}
	*template = patched
	return nil
}

func containerNamed(pod *corev1.PodSpec, name string) *corev1.Container {
	for _, c := range containersOf(pod) {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// replaceAlternatives undoes the merging of fields of which only one may be set, such as a variable's value and valueFrom.
func replaceAlternatives(pod, given *corev1.PodSpec) {
	for _, v := range given.Volumes {
		if i := slices.IndexFunc(pod.Volumes, func(merged corev1.Volume) bool { return merged.Name == v.Name }); i >= 0 {
			keepGiven(&pod.Volumes[i].VolumeSource, &v.VolumeSource)
		}
	}
	for _, c := range containersOf(given) {
		if merged := containerNamed(pod, c.Name); merged != nil {
			replaceVariables(merged, c)
			replaceHandlers(merged, c)
		}
	}
	// The API server fills in the older name of this field too.
	if account := cmp.Or(given.ServiceAccountName, given.DeprecatedServiceAccount); account != "" {
		pod.ServiceAccountName = account
		pod.DeprecatedServiceAccount = ""
	}
}

func replaceVariables(merged, given *corev1.Container) {
	for _, v := range given.Env {
		i := variableIndex(merged.Env, v.Name)
		if i < 0 {
			continue
		}
		if v.ValueFrom == nil {
			merged.Env[i].ValueFrom = nil
		} else {
			merged.Env[i].Value = ""
			keepGiven(merged.Env[i].ValueFrom, v.ValueFrom)
		}
	}
}

func replaceHandlers(merged, given *corev1.Container) {
	replaceProbe := func(merged, given *corev1.Probe) {
		if merged != nil && given != nil {
			keepGiven(&merged.ProbeHandler, &given.ProbeHandler)
		}
	}
	replaceProbe(merged.LivenessProbe, given.LivenessProbe)
	replaceProbe(merged.ReadinessProbe, given.ReadinessProbe)
	replaceProbe(merged.StartupProbe, given.StartupProbe)
	if merged.Lifecycle != nil && given.Lifecycle != nil {
		keepGiven(merged.Lifecycle.PostStart, given.Lifecycle.PostStart)
		keepGiven(merged.Lifecycle.PreStop, given.Lifecycle.PreStop)
	}
}

// keepGiven takes a struct whose fields are alternatives. If the patch gives one, it clears the others in merged.
func keepGiven[T any](merged, given *T) {
	if merged == nil || given == nil || reflect.ValueOf(*given).IsZero() {
		return
	}
	from := reflect.ValueOf(given).Elem()
	into := reflect.ValueOf(merged).Elem()
	for i := range from.NumField() {
		if from.Field(i).IsZero() {
			into.Field(i).SetZero()
		}
	}
}

// checkController refuses a patched pod that does not run the controller exactly once, with flags that can be read.
func (p *Program) checkController(was, is *corev1.PodSpec) error {
	name := was.Containers[0].Name
	for _, c := range containersOf(is) {
		if c.Image == "" {
			return fmt.Errorf("it adds a container %s without an image; the controller's container is called %s", c.Name, name)
		}
	}
	if added := p.lookalikes(is).Difference(p.lookalikes(was)); added.Len() > 0 {
		return fmt.Errorf("its container %s would be a second %s, with no selector; the controller's container is called %s",
			sets.List(added)[0], p.Say.Program, name)
	}
	if p.controllerIndex(is) != 0 {
		return fmt.Errorf("container %s would no longer be known to run %s", name, p.Say.Program)
	}
	_, err := p.Inspect(is)
	return err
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

// checkFits finds where a patch and what it is applied to make a pod that the API server refuses, although each is valid.
func checkFits(pod *corev1.PodSpec) error {
	for _, c := range containersOf(pod) {
		for _, mount := range c.VolumeMounts {
			if !slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name }) {
				return fmt.Errorf("container %s mounts a volume %s, which the pod does not have", c.Name, mount.Name)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(c.Resources.Requests)) {
			request := c.Resources.Requests[name]
			if limit, limited := c.Resources.Limits[name]; limited && request.Cmp(limit) > 0 {
				return fmt.Errorf("container %s would request %s of %s, which is above its limit of %s", c.Name, &request, name, &limit)
			}
		}
	}
	return nil
}

// checkPodLabels refuses labels by which the main controller's Deployment, or a Service, would take a shard's pod for its own.
func (m *Main) checkPodLabels(was, is labels.Set, services []corev1.Service) error {
	if selector := asSelector(m.Deployment.Spec.Selector); selector.Matches(is) {
		return fmt.Errorf("with its labels the main controller's pod selector (%s) would select the shards' pods too", selector)
	}
	for _, s := range services {
		selector := labels.SelectorFromSet(s.Spec.Selector)
		if selector.Matches(is) && !selector.Matches(was) && selector.Matches(labels.Set(m.Deployment.Spec.Template.Labels)) {
			return fmt.Errorf("with its labels Service %s (%s) would lead to the shards' pods too", s.Name, selector)
		}
	}
	return nil
}
