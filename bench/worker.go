package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// A worker is one process of a job.
type worker struct {
	cmd      *exec.Cmd
	stateDir string
	http     string // Lockstep's address for metrics
	exited   chan struct{}
	mayExit  atomic.Bool // an exit is no failure
	peak     float64     // resident megabytes
}

// startWorker runs a command, and calls failed if it exits unbidden.
func startWorker(w *worker, command, env []string, failed func(error)) error {
	logFile, err := os.OpenFile(w.stateDir+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer logFile.Close()
	w.cmd, w.exited = exec.Command(command[0], command[1:]...), make(chan struct{})
	w.cmd.Env, w.cmd.Stdout, w.cmd.Stderr, w.cmd.SysProcAttr = append(os.Environ(), env...), logFile, logFile, childAttributes()
	if err := w.cmd.Start(); err != nil {
		return err
	}
	go func() {
		defer close(w.exited)
		if err := w.cmd.Wait(); err != nil && !w.mayExit.Load() {
			failed(fmt.Errorf("a worker ended: %w", err))
		}
	}()
	return nil
}

func (w *worker) running() bool {
	select {
	case <-w.exited:
		return false
	default:
		return true
	}
}

func (w *worker) signal(s syscall.Signal) {
	w.mayExit.Store(true)
	_ = w.cmd.Process.Signal(s) // fails only if it has exited
}

func (w *worker) kill() {
	w.signal(syscall.SIGKILL)
	<-w.exited
}

// stop ends the worker in good order, so that it leaves no transaction open.
func (w *worker) stop(ctx context.Context, patience time.Duration) error {
	w.signal(syscall.SIGTERM)
	select {
	case <-w.exited:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(patience):
		return fmt.Errorf("a worker still runs %v after SIGTERM", patience)
	}
}

// usage returns the worker's processor time so far, and notes its peak memory.
func (w *worker) usage() time.Duration {
	if process, err := procfs.NewProc(w.cmd.Process.Pid); err == nil && w.running() {
		if status, err := process.NewStatus(); err == nil {
			w.peak = max(w.peak, float64(status.VmHWM)/1e6)
		}
		if used, err := processorTime(process.PID); err == nil {
			return used
		}
	}
	<-w.exited
	return w.cmd.ProcessState.UserTime() + w.cmd.ProcessState.SystemTime()
}

// compiling returns the processor time that a JVM's compiler threads have used so far. It shows whether the JVM was warm.
func (w *worker) compiling() (used time.Duration) {
	threads, _ := procfs.AllThreads(w.cmd.Process.Pid) // A worker that has exited has none.
	for _, thread := range threads {
		if stat, err := thread.Stat(); err == nil && strings.Contains(stat.Comm, "CompilerThre") {
			used += time.Duration(stat.CPUTime() * float64(time.Second))
		}
	}
	return used
}

func processorTime(pid int) (time.Duration, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	stat, err := process.Stat()
	return time.Duration(stat.CPUTime() * float64(time.Second)), err
}

// logged returns the log of all workers that have used this state directory.
func (w *worker) logged() string {
	content, _ := os.ReadFile(w.stateDir + ".log")
	return strings.TrimSpace(string(content))
}

func (w *worker) logTail() string {
	lines := strings.Split(w.logged(), "\n")
	return strings.Join(lines[max(0, len(lines)-25):], "\n")
}
