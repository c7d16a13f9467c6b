//go:build !linux

package main

import "syscall"

// The benchmark compiles here, and refuses to run.
const freeze, thaw = syscall.Signal(0), syscall.Signal(0)
