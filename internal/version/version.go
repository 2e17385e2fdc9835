// Package version says which version of flux-sharder a program was built from.
package version

import "runtime/debug"

// Release is the newest version in CHANGELOG.md, and the version of the chart.
const Release = "0.3.0"

// stamp is set by the linker in a build that is published.
var stamp string

// String returns the version of this build. A build from any commit but the release's own has that commit as its
// build metadata, as in 0.3.0+1a2b3c4, and .dirty after it if the checkout had changes.
func String() string {
	if stamp != "" {
		return stamp
	}
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return Release
	}
	return of(build)
}

func of(build *debug.BuildInfo) string {
	if build.Main.Version == "v"+Release {
		return Release
	}
	settings := map[string]string{}
	for _, setting := range build.Settings {
		settings[setting.Key] = setting.Value
	}
	commit := settings["vcs.revision"]
	if commit == "" {
		return Release
	}
	const shortCommit = 7
	version := Release + "+" + commit[:min(len(commit), shortCommit)]
	if settings["vcs.modified"] == "true" {
		return version + ".dirty"
	}
	return version
}
