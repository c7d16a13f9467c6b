package main

import "syscall"

// childAttributes has the kernel kill a worker if the benchmark dies without cleaning up.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
