package worker

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/commit"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/txn"
)

const (
	// superviseEvery is how often the supervisor looks for stuck calls and unneeded copies.
	superviseEvery = time.Second
	// lastCommitPatience bounds the last commit of a worker that is stopping.
	lastCommitPatience = txn.Timeout
	// handlerPatience is how long a stopping worker waits for handlers that ignore their context.
	handlerPatience = 2 * time.Second
)

// supervisor makes the roles that run agree with the group's view. It never waits for a role.
type supervisor struct {
	config   Config
	address  string // at which peers reach the HTTP port
	layout   func() *layout.Layout
	roleEnv  *roleEnv
	untilEnd *untilEnd
	resumes  func() bool // see [coordinator.Report.Resumes]
	copies   *copyCollector
	stopCtx  context.Context
	stop     func(error)
	log      *slog.Logger

	wake     chan struct{}
	draining atomic.Bool

	mu       sync.Mutex
	roles    map[coordinator.TaskID]*role // each task's latest, until it has ended
	reported coordinator.Report           // in the last join
}

func (s *supervisor) wakeUp() { loop.Signal(s.wake) }

// run returns when the worker should stop, with its finished work committed. It reports whether to stay a member.
func (s *supervisor) run(ctx context.Context, member *coordinator.Member, epoch func() *commit.Epoch) (keepMembership bool) {
	defer s.stopAndCommit()
	ticker := time.NewTicker(superviseEvery)
	defer ticker.Stop()
	var drainEnds <-chan time.Time
	for asked := ctx.Done(); ; {
		view, changed := member.View()
		if s.untilEnd.observe(view) {
			s.log.Info("every task has reached its end")
			return false
		}
		// Where nobody else could take a task, there is nothing to wait for.
		if s.draining.Load() && (len(view.Owned) == 0 || view.Takers == 0 || view.Members == 1) {
			return false
		}
		s.reconcile(member, view, epoch())
		select {
		case <-changed:
		case <-s.wake:
		case now := <-ticker.C:
			s.watchCalls(now)
			s.copies.collect(view, s.allRoles(), now)
		case <-s.stopCtx.Done():
			return false
		case <-drainEnds:
			s.log.Warn("leaving before every task was handed over", "drain_timeout", s.config.DrainTimeout)
			for _, r := range s.allRoles() {
				r.cancel() // There is no time left for slow calls.
			}
			return false
		case <-asked:
			if s.config.InstanceID != "" {
				s.log.Info("stopping, and staying a member for a restart", "for", s.config.SessionTimeout)
				return true
			}
			s.log.Info("draining")
			asked, drainEnds = nil, time.After(s.config.DrainTimeout)
			s.draining.Store(true)
			if view.Members > 1 {
				member.RequestRound(coordinator.CauseDrain)
			}
		}
	}
}

// dutiesOf returns the role that each task should have. Between two epochs, no task is run.
func dutiesOf(view *coordinator.View, l *layout.Layout, epoch *commit.Epoch, finished func(stage string) bool) map[coordinator.TaskID]duty {
	duties := map[coordinator.TaskID]duty{}
	for _, id := range slices.Concat(view.Standby, view.Warming) {
		duties[id] = duty{stage: l.Stages[id.Stage]}
	}
	for id, owned := range view.Owned {
		delete(duties, id)
		if !owned.Revoked && epoch != nil {
			duties[id] = duty{l.Stages[id.Stage], owned.Tenure, epoch}
		}
	}
	maps.DeleteFunc(duties, func(id coordinator.TaskID, d duty) bool {
		return d.stage == nil || id.Partition >= d.stage.Partitions || finished(id.Stage)
	})
	return duties
}

func (s *supervisor) reconcile(member *coordinator.Member, view *coordinator.View, epoch *commit.Epoch) {
	duties := dutiesOf(view, s.layout(), epoch, s.untilEnd.finished)
	s.mu.Lock()
	for id, r := range s.roles {
		// Only a task that is handed over in good order can still commit what its slow calls bring.
		owned := view.Owned[id]
		if owned.Revoked && owned.Tenure == r.duty.tenure && epoch == r.duty.epoch {
			r.drain()
		} else if duties[id] != r.duty {
			r.cancel()
		}
		if isClosed(r.ended) {
			delete(s.roles, id)
		}
	}
	for id, d := range duties {
		// A role that has been cancelled is left to end, even if the same duty is wanted again.
		previous := s.roles[id]
		canRun := s.stopCtx.Err() == nil && (!d.owns() || d.epoch.Context().Err() == nil)
		if previous == nil || previous.ctx.Err() != nil && canRun {
			s.roles[id] = startRole(s.roleEnv, id, d, previous)
		}
	}
	var released []coordinator.TaskID
	for id, owned := range view.Owned {
		if r := s.roles[id]; owned.Revoked && (r == nil || isClosed(r.flushed)) {
			released = append(released, id)
		}
	}
	cause := s.news(view)
	s.mu.Unlock()

	for _, id := range released {
		member.Release(id, view.Owned[id].Tenure)
	}
	if cause != "" {
		member.RequestRound(cause)
	}
}

// news returns the cause for a round, if the group would act on something that it has not been told.
func (s *supervisor) news(view *coordinator.View) (cause coordinator.Cause) {
	for _, id := range view.Warming {
		if r := s.roles[id]; r != nil && r.warm.Load() && !s.reported.Copies[id].Warm {
			return coordinator.CauseWarm
		}
	}
	if s.untilEnd == nil {
		return ""
	}
	busy, untold := map[string]bool{}, map[string]bool{}
	for id := range view.Owned {
		if r := s.roles[id]; r == nil || !r.done() {
			busy[id.Stage] = true
		} else if _, told := slices.BinarySearchFunc(s.reported.Done, id, coordinator.TaskID.Compare); !told {
			untold[id.Stage] = true
		}
	}
	for stage := range untold {
		if !busy[stage] {
			return coordinator.CauseDone
		}
	}
	return ""
}

// report implements [coordinator.Config.Report].
func (s *supervisor) report(*coordinator.View) coordinator.Report {
	l := s.layout()
	r := coordinator.Report{
		Copies: map[coordinator.TaskID]coordinator.Copy{}, Standbys: s.config.Standbys, Rack: s.config.Rack,
		Address: s.address, KeepMembership: s.config.InstanceID != "", Draining: s.draining.Load(), Resumes: s.resumes(),
	}
	positions := s.copies.positions()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, spec := range l.Job.Plan.Stages {
		stage := l.Stages[spec.Name]
		declared := coordinator.Stage{Name: spec.Name, Partitions: stage.Partitions, Stateful: spec.Stateful()}
		for _, in := range stage.Inputs {
			declared.Topics = append(declared.Topics, in.Name)
		}
		r.Stages = append(r.Stages, declared)
		for p := range stage.Partitions {
			id := coordinator.TaskID{Stage: spec.Name, Partition: p}
			role := s.roles[id]
			held := coordinator.Copy{Position: positions[s.copies.restorer.Source(stage.Changelog, p)], Warm: role != nil && role.warm.Load()}
			if role != nil {
				held.Position = max(held.Position, role.position())
			}
			if spec.Stateful() && held != (coordinator.Copy{}) {
				r.Copies[id] = held
			}
			if s.untilEnd.finished(spec.Name) || role != nil && role.done() {
				r.Done = append(r.Done, id)
			}
		}
	}
	slices.SortFunc(r.Done, coordinator.TaskID.Compare)
	s.reported = r
	return r
}

func (s *supervisor) role(id coordinator.TaskID) *role {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.roles[id]
}

func (s *supervisor) allRoles() []*role {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.roles), func(a, b *role) int { return a.id.Compare(b.id) })
}

// watchCalls stops the worker if a call of the user's code runs too long, so that others get its tasks.
func (s *supervisor) watchCalls(now time.Time) {
	for _, r := range s.allRoles() {
		for ; r != nil; r = r.previous.Load() {
			if stuck := r.look(now); stuck >= s.config.StuckAfter {
				s.stop(failure.Refuse("a call in task %s has been stuck for %s, so this worker gives up its tasks: mend the handler, or raise --stuck-after", r.id, stuck))
			}
		}
	}
}

// stopAndCommit ends every role, and waits for their finished work to commit.
func (s *supervisor) stopAndCommit() {
	roles := s.allRoles()
	patience := lastCommitPatience
	if s.stopCtx.Err() == nil && len(s.roleEnv.job.Plan.SlowSteps()) > 0 {
		patience += s.roleEnv.callPatience
	}
	for _, r := range roles {
		if s.stopCtx.Err() == nil {
			r.drain()
		} else {
			r.cancel()
		}
	}
	if !awaitAll(roles, func(r *role) chan struct{} { return r.flushed }, patience) {
		s.log.Warn("stopping before the last commit was confirmed; the next owner takes up from whatever Kafka holds")
	}
}

func (s *supervisor) awaitHandlers() {
	if !awaitAll(s.allRoles(), func(r *role) chan struct{} { return r.ended }, handlerPatience) {
		s.log.Warn("a handler ignores its context and is left running; nothing that it does will commit")
	}
}

func awaitAll(roles []*role, event func(*role) chan struct{}, patience time.Duration) bool {
	timeout := time.After(patience)
	for _, r := range roles {
		select {
		case <-event(r):
		case <-timeout:
			return false
		}
	}
	return true
}
