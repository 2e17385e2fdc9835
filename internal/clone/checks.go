package clone

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"flux-sharder/internal/events"
)

var versionTag = regexp.MustCompile(`^v?(\d+)\.(\d+)(\.\d+)?([-+_].*)?$`)

// olderThan reports whether the image's tag is plainly below a version. A bare digest and a tag that is no version are not.
func (m *Main) olderThan(v Version) bool {
	_, tag := splitImage(m.Image)
	parts := versionTag.FindStringSubmatch(tag)
	if parts == nil {
		return false
	}
	if parts[1] == "0" && parts[2] == "0" && parts[3] == ".0" {
		// The version 0.0.0 marks a development build.
		return false
	}
	major, _ := strconv.Atoi(parts[1]) // A number that overflows reads as the largest.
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

// checkSelectorWorks refuses a controller whose every copy would run every object.
func (m *Main) checkSelectorWorks() []events.Event {
	v := m.program.LosesSelector
	if v == nil || m.AllNamespaces || m.olderThan(*v) || !m.olderThan(Version{Major: v.Major, Minor: v.Minor + 1}) {
		return nil
	}
	return []events.Event{m.program.Say.SelectorIgnored(m.Deployment, m.Image, v.Flux)}
}

// CheckSelector returns one error if the main controller would also run objects that
// have any of these keys. Its Fix is a shell command, unless a tool would undo that.
func (m *Main) CheckSelector(keys []string) []events.Event {
	overlap := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !m.Watches(key) })
	if len(overlap) == 0 {
		return nil
	}
	has := "no --" + flagSelector
	if m.SelectorText != "" {
		has = "--" + flagSelector + "=" + m.SelectorText
	}
	return []events.Event{m.program.Say.SelectorOverlap(m.Deployment, has, overlap, m.selectorFix())}
}

// Confined reports whether the controller is too old to follow dependsOn to another shard.
func (m *Main) Confined() bool { return m.olderThan(m.program.CrossShard) }

// Warnings returns what may work less well in a shard than in the main controller.
// Template.Differences has what a shard lacks.
func (m *Main) Warnings(opts Options) []events.Event {
	var warnings []events.Event
	p := m.program
	if m.Confined() && !m.olderThan(p.Oldest) {
		warnings = append(warnings, p.Say.NoCrossShardDependsOn(m.Deployment, m.Image, p.CrossShard.Flux, p.WithoutCrossShard))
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
	c, line := m.container()
	var hidden []string
	if len(c.EnvFrom) > 0 {
		hidden = append(hidden, "envFrom")
	}
	if isDeferred(line.env.inNamespace(line.get(flagEventsAddr, ""), m.Deployment.Namespace)) {
		hidden = append(hidden, "--"+flagEventsAddr)
	}
	if !m.Deployment.Spec.Template.Spec.HostNetwork && isDeferred(line.env.values[apiServerHost]) {
		hidden = append(hidden, apiServerHost)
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
	own, _ := m.container()
	var warnings []events.Event
	for _, v := range pod.Volumes {
		if v.PersistentVolumeClaim != nil && uses(own, v.Name) {
			warnings = append(warnings, m.program.Say.SharedVolume(m.Deployment, v.PersistentVolumeClaim.ClaimName))
		}
	}
	return warnings
}
