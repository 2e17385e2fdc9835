package clone

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"flux-sharder/internal/events"
	"flux-sharder/internal/object"
)

var versionTag = regexp.MustCompile(`^v?(\d+)\.(\d+)(\.\d+)?([-+_].*)?$`)

// olderThan reports whether the image's tag is plainly below a version. A bare digest and a tag that is no version are not.
func (m *Main) olderThan(v Version) bool {
	_, tag := splitImage(m.Image)
	parts := versionTag.FindStringSubmatch(tag)
	if parts == nil || parts[1]+parts[2]+parts[3] == "00.0" { // 0.0.0 marks a development build
		return false
	}
	major, _ := strconv.Atoi(parts[1]) // one that overflows reads as the largest
	minor, _ := strconv.Atoi(parts[2])
	return major < v.Major || major == v.Major && minor < v.Minor
}

// CheckVersion refuses an image that is too old.
func (m *Main) CheckVersion() []events.Event {
	if v := m.program.Oldest; m.olderThan(v) {
		return []events.Event{m.program.Say.TooOld(m.Deployment, m.Image, fmt.Sprintf("%d.%d", v.Major, v.Minor), v.Flux)}
	}
	return nil
}

// CheckSelector returns one error if the main controller would also run objects that
// have any of these keys. Its Fix is a shell command.
func (m *Main) CheckSelector(keys []string) []events.Event {
	overlap := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !m.Watches(key) })
	if len(overlap) == 0 {
		return nil
	}
	has := "no --" + flagSelector
	if m.SelectorText != "" {
		has = "--" + flagSelector + "=" + m.SelectorText
	}
	return []events.Event{m.program.Say.SelectorOverlap(m.Deployment, has, overlap, m.selectorPatch())}
}

type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// selectorPatch returns a command that adds a selector after every flag that
// the controller reads, so that it wins over an earlier one.
func (m *Main) selectorPatch() string {
	flag := "--" + flagSelector + "=" + m.selectorWith("!"+object.KeyLabel)

	c, index, line := m.container()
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
	return fmt.Sprintf("kubectl -n %s patch deployment %s --type=json -p '%s'", m.Deployment.Namespace, m.Deployment.Name, patch)
}

// Warnings returns what may work less well in a shard than in the main controller.
func (m *Main) Warnings(opts Options) []events.Event {
	var warnings []events.Event
	p := m.program
	if m.olderThan(p.CrossShard) && !m.olderThan(p.Oldest) {
		warnings = append(warnings, p.Say.NoCrossShardDependsOn(m.Deployment, m.Image, p.CrossShard.Flux))
	}
	if slices.ContainsFunc(m.Deployment.Spec.Template.Spec.Tolerations, toleratesAll) {
		warnings = append(warnings, p.Say.NarrowedToleration(m.Deployment))
	}
	if m.Cancels(opts) {
		warnings = append(warnings, p.Say.FeatureOff(m.Deployment, cancelGate))
	}
	return slices.Concat(warnings, m.hiddenSettings(), m.volumeWarnings())
}

func (m *Main) hiddenSettings() []events.Event {
	c, _, line := m.container()
	var hidden []string
	if len(c.EnvFrom) > 0 {
		hidden = append(hidden, "envFrom")
	}
	if isDeferred(line.env.inNamespace(line.get(flagEventsAddr, ""), m.Deployment.Namespace)) {
		hidden = append(hidden, "--"+flagEventsAddr)
	}
	for _, store := range artifactStores {
		if isDeferred(line.env.inNamespace(line.env.values[store.variable], m.Deployment.Namespace)) {
			hidden = append(hidden, store.variable)
		}
	}
	if len(hidden) == 0 {
		return nil
	}
	return []events.Event{m.program.Say.HiddenSetting(m.Deployment, hidden)}
}

func (m *Main) volumeWarnings() []events.Event {
	pod := &m.Deployment.Spec.Template.Spec
	own, _, _ := m.container()
	var warnings []events.Event
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		kept := c.Name == own.Name || slices.ContainsFunc(keptInitContainers(pod, own), func(k corev1.Container) bool { return k.Name == c.Name })
		if !kept && !isFluxController(&c) && writesFor(&c, own) {
			warnings = append(warnings, m.program.Say.DroppedContainer(m.Deployment, c.Name))
		}
	}
	for _, v := range pod.Volumes {
		if v.PersistentVolumeClaim != nil && uses(own, v.Name) {
			warnings = append(warnings, m.program.Say.SharedVolume(m.Deployment, v.PersistentVolumeClaim.ClaimName))
		}
	}
	return warnings
}
