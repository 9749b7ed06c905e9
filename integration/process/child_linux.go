package process

import "syscall"

// In its own process group a child misses Ctrl-C, and is left for the parent to stop in order.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
