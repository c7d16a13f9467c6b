package main

import "syscall"

const freeze, thaw = syscall.SIGSTOP, syscall.SIGCONT
