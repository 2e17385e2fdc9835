package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// procField returns the value of the first line "name: value" of a file, or "".
func procField(path, name string) string {
	data, _ := os.ReadFile(path)
	for line := range strings.Lines(string(data)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// procMiB returns a field that is given in kB, or 0.
func procMiB(path, name string) float64 {
	kib, _ := strconv.ParseFloat(strings.TrimSuffix(procField(path, name), " kB"), 64)
	return kib / 1024
}

// peakMiB returns the most resident memory that a process has had, or 0 once it has exited.
func peakMiB(pid int) float64 { return procMiB(fmt.Sprintf("/proc/%d/status", pid), "VmHWM") }

// cpuTime returns the user and system time of a process, which Linux gives in hundredths of a second.
func cpuTime(pid int) (time.Duration, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	// The name in parentheses may hold spaces. utime and stime are the 12th and 13th fields after it.
	fields := strings.Fields(string(data[strings.LastIndexByte(string(data), ')')+1:]))
	var user, system time.Duration
	if _, err := fmt.Sscan(strings.Join(fields[11:13], " "), &user, &system); err != nil {
		return 0, fmt.Errorf("read the CPU time of process %d: %w", pid, err)
	}
	return (user + system) * 10 * time.Millisecond, nil
}
