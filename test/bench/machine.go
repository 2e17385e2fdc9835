package main

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"flux-sharder/test/controlplane"
)

type hardware struct {
	CPU       string `json:"cpu"`
	Cores     int    `json:"cores"`
	MemoryGiB int    `json:"memoryGiB"`
	Platform  string `json:"platform"`
}

// machine is what a figure was measured on.
type machine struct {
	hardware
	// Load is the load average of the minute before, which shows a run that was not alone.
	Load           string `json:"load"`
	Go             string `json:"go"`
	Operator       string `json:"operator"`
	APIServer      string `json:"apiServer"`
	Etcd           string `json:"etcd"`
	HelmController string `json:"helmController,omitempty"`
}

func (b *bench) describeMachine(ctx context.Context) machine {
	loads, _ := os.ReadFile("/proc/loadavg")
	load, _, _ := strings.Cut(string(loads), " ")
	return machine{
		hardware: hardware{
			CPU: procField("/proc/cpuinfo", "model name"), Cores: runtime.NumCPU(),
			MemoryGiB: int(procMiB("/proc/meminfo", "MemTotal") / 1024), Platform: runtime.GOOS + "/" + runtime.GOARCH,
		},
		Load: load, Go: runtime.Version(), Operator: moduleVersion(b.binary),
		APIServer: serverVersion(ctx, "kube-apiserver"), Etcd: serverVersion(ctx, "etcd"),
	}
}

func (m machine) String() string {
	return fmt.Sprintf("%d cores of %s, %d GiB, %s, load %s; %s, kube-apiserver %s, etcd %s",
		m.Cores, m.CPU, m.MemoryGiB, m.Platform, m.Load, m.Go, m.APIServer, m.Etcd)
}

const unknown = "unknown"

func moduleVersion(binary string) string {
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return unknown
	}
	return info.Main.Version
}

// serverVersion returns the last word of the first line of --version.
func serverVersion(ctx context.Context, name string) string {
	binary, err := controlplane.Binary(ctx, name)
	if err != nil {
		return unknown
	}
	out, err := exec.CommandContext(ctx, binary, "--version").Output()
	if err != nil {
		return unknown
	}
	line, _, _ := strings.Cut(string(out), "\n")
	return line[strings.LastIndexByte(line, ' ')+1:]
}
