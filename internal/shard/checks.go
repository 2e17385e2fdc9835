package shard

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

var versionTag = regexp.MustCompile(`^v?(\d+\.\d+)(\.\d+)?([-+_].*)?$`)

// minorVersion returns "1.5" for the tag v1.5.2, and "" for one that is no version.
func minorVersion(image string) string {
	_, tag := splitImage(image)
	m := versionTag.FindStringSubmatch(tag)
	if m == nil || m[1]+m[2] == "0.0.0" { // 0.0.0 marks a development build
		return ""
	}
	return m[1]
}

// CheckVersion refuses an image whose tag is plainly below 1.0. A bare digest
// and a tag that is no version are accepted.
func (s *Source) CheckVersion() []Problem {
	if !strings.HasPrefix(minorVersion(s.Image), "0.") {
		return nil
	}
	return []Problem{{
		Reason:  ReasonTooOld,
		Message: fmt.Sprintf("%s runs %s, but releases can be moved safely only with helm-controller 1.0 or later", describe(s.Deployment), s.Image),
		Fix:     "upgrade to Flux 2.3 or later",
	}}
}

// CheckSelector returns one Problem if the source would also run releases that
// have any of these keys. Its Fix is a shell command.
func (s *Source) CheckSelector(keys []string) []Problem {
	overlap := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !s.Watches(key) })
	if len(overlap) == 0 {
		return nil
	}
	const named = 8
	if len(overlap) > named {
		overlap = append(overlap[:named], fmt.Sprintf("and %d more", len(overlap)-named))
	}
	has := "no --" + flagSelector
	if s.SelectorText != "" {
		has = "--" + flagSelector + "=" + s.SelectorText
	}
	return []Problem{{
		Reason: ReasonSelectorOverlap,
		Message: fmt.Sprintf("%s has %s, so it would also run the releases of %s; change it, also in whatever installs Flux",
			describe(s.Deployment), has, strings.Join(overlap, ", ")),
		Fix: s.selectorPatch(),
	}}
}

type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// selectorPatch returns a command that adds a selector after every flag that
// helm-controller reads, so that it wins over an earlier one.
func (s *Source) selectorPatch() string {
	var terms []string
	for _, r := range s.requirements() {
		if r.Key() != KeyLabel {
			terms = append(terms, r.String())
		}
	}
	flag := "--" + flagSelector + "=" + strings.Join(append(terms, "!"+KeyLabel), ",")

	index, c := s.container()
	line, _ := readCommandLine(c) // a Source's arguments are readable
	base := fmt.Sprintf("/spec/template/spec/containers/%d", index)
	add := patchOperation{Op: "add", Path: base + "/args/-", Value: flag}
	switch {
	case line.end < len(c.Command):
		add.Path = fmt.Sprintf("%s/command/%d", base, line.end)
	case line.end < len(c.Command)+len(c.Args):
		add.Path = fmt.Sprintf("%s/args/%d", base, line.end-len(c.Command))
	case len(c.Args) == 0:
		add.Path, add.Value = base+"/args", []string{flag}
	}
	// Strings always encode, and none of these can hold a single quote.
	patch, _ := json.Marshal([]patchOperation{{Op: "test", Path: base + "/name", Value: c.Name}, add})
	return fmt.Sprintf("kubectl -n %s patch deployment %s --type=json -p '%s'", s.Deployment.Namespace, s.Deployment.Name, patch)
}

// container returns helm-controller's container and its index in the pod.
func (s *Source) container() (int, *corev1.Container) {
	pod := &s.Deployment.Spec.Template.Spec
	if i := controllerIndex(pod); i >= 0 {
		return i, &pod.Containers[i]
	}
	return -1, &corev1.Container{}
}

// Warnings returns what may work less well in a shard than in the source.
func (s *Source) Warnings() []Problem {
	var warnings []Problem
	if minorVersion(s.Image) == "1.0" {
		warnings = append(warnings, Problem{
			Reason:  ReasonNoCrossShardDependsOn,
			Message: s.Image + " cannot follow dependsOn to a release on another shard",
			Fix:     "upgrade to Flux 2.4 or later, or keep releases that depend on each other in one group",
		})
	}
	if slices.ContainsFunc(s.Deployment.Spec.Template.Spec.Tolerations, toleratesAll) {
		warnings = append(warnings, Problem{
			Reason:  ReasonNarrowedToleration,
			Message: describe(s.Deployment) + " tolerates every taint; shards do not, so that they leave a dead node",
			Fix:     "if shards stay Pending, add a toleration with the taint's key to the source",
		})
	}
	return slices.Concat(warnings, s.hiddenSettings(), s.volumeWarnings())
}

func (s *Source) hiddenSettings() []Problem {
	_, c := s.container()
	line, _ := readCommandLine(c) // a Source's arguments are readable
	var hidden []string
	if len(c.EnvFrom) > 0 {
		hidden = append(hidden, "envFrom")
	}
	if isDeferred(line.env.inNamespace(line.get(flagEventsAddr, ""), s.Deployment.Namespace)) {
		hidden = append(hidden, "--"+flagEventsAddr)
	}
	for _, store := range artifactStores {
		if isDeferred(line.env.inNamespace(line.env.values[store.variable], s.Deployment.Namespace)) {
			hidden = append(hidden, store.variable)
		}
	}
	if len(hidden) == 0 {
		return nil
	}
	return []Problem{{
		Reason:  ReasonHiddenSetting,
		Message: fmt.Sprintf("%s does not show the values of %s, so shards inherit them unchecked", describe(s.Deployment), strings.Join(hidden, ", ")),
		Fix:     "if they hold a loopback or node-local address, write it into the container's env or args instead",
	}}
}

func (s *Source) volumeWarnings() []Problem {
	pod := &s.Deployment.Spec.Template.Spec
	_, main := s.container()
	var warnings []Problem
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		kept := c.Name == main.Name || slices.ContainsFunc(keptInitContainers(pod, main), func(k corev1.Container) bool { return k.Name == c.Name })
		if !kept && !isFluxController(&c) && writesFor(&c, main) {
			warnings = append(warnings, Problem{
				Reason:  ReasonDroppedContainer,
				Message: fmt.Sprintf("container %s can write to a volume that helm-controller mounts, but shards do not run it", c.Name),
				Fix:     "if helm-controller needs its files, write them from an init container that mounts no other volume claim",
			})
		}
	}
	for _, v := range pod.Volumes {
		if v.PersistentVolumeClaim != nil && uses(main, v.Name) {
			warnings = append(warnings, Problem{
				Reason:  ReasonSharedVolume,
				Message: fmt.Sprintf("helm-controller mounts the claim %s, so every shard does, which may tie them to one node", v.PersistentVolumeClaim.ClaimName),
				Fix:     "give helm-controller an emptyDir, or make the claim ReadWriteMany",
			})
		}
	}
	return warnings
}
