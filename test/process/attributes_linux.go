package process

import "syscall"

// attributes ties a child's life to ours. Its own process group keeps Ctrl-C from reaching it
// before we stop things in order.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
