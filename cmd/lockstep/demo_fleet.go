package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/termtext"
)

// A demoFleet is the demo's worker processes: this executable, run again.
type demoFleet struct {
	broker, dir string
	workers     []*demoProcess // all that the demo has not killed
	mortal      bool           // the user may stop workers, as long as one is left
}

type demoProcess struct {
	name   string
	cmd    *exec.Cmd
	exited chan struct{}
}

func (f *demoFleet) start(name string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	p := &demoProcess{name: name, cmd: exec.Command(self, "demo-worker", name, f.broker), exited: make(chan struct{})}
	p.cmd.Dir = filepath.Join(f.dir, name)
	if err := os.Mkdir(p.cmd.Dir, 0o700); err != nil {
		return err
	}
	log, err := os.Create(p.logFile())
	if err != nil {
		return err
	}
	defer log.Close()
	p.cmd.Stderr = log
	if _, err := p.cmd.StdinPipe(); err != nil { // the worker exits when this closes
		return err
	}
	if err := p.cmd.Start(); err != nil {
		return fmt.Errorf("start worker %s: %w", name, err)
	}
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // the outcome is in ProcessState
	}()
	f.workers = append(f.workers, p)
	return nil
}

// kill ends a worker as kill -9 does, and returns its process id.
func (f *demoFleet) kill(name string) (pid int) {
	f.workers = slices.DeleteFunc(f.workers, func(p *demoProcess) bool {
		if p.name == name {
			pid = p.cmd.Process.Pid
			_ = p.cmd.Process.Kill() // it may have ended already
			<-p.exited
		}
		return p.name == name
	})
	return pid
}

func (f *demoFleet) killAll() {
	for len(f.workers) > 0 {
		f.kill(f.workers[0].name)
	}
}

func (f *demoFleet) running() (names []string) {
	for _, p := range f.workers {
		select {
		case <-p.exited:
		default:
			names = append(names, p.name)
		}
	}
	return names
}

// check reports a worker that has stopped by itself, with its last words.
func (f *demoFleet) check() error {
	running := f.running()
	if f.mortal {
		if len(running) == 0 {
			return errors.New("every worker has been stopped")
		}
		return nil
	}
	for _, p := range f.workers {
		if !slices.Contains(running, p.name) {
			log, _ := os.ReadFile(p.logFile())
			last := strings.TrimSpace(string(log[max(0, len(log)-1000):]))
			return fmt.Errorf("worker %s stopped (%v): %s", p.name, p.cmd.ProcessState, termtext.Safe(last))
		}
	}
	return nil
}

func (p *demoProcess) logFile() string { return filepath.Join(p.cmd.Dir, "log") }
