//go:build !linux

package process

import "syscall"

// attributes leaves a child in our process group: with no parent-death signal, Ctrl-C must reach it.
func attributes() *syscall.SysProcAttr { return nil }
