//go:build !linux

package process

import "syscall"

// With no signal for a parent's death, a child stays in the process group that Ctrl-C reaches.
func childAttributes() *syscall.SysProcAttr { return nil }
