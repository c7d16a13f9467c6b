package worker

import (
	"time"

	"github.com/lockstep-streams/lockstep/internal/task"
)

// Status is what a worker is doing.
type Status struct {
	Job      string       `json:"job"`
	Instance string       `json:"instance"`
	Tasks    []TaskStatus `json:"tasks"`
}

// TaskStatus is what a worker is doing for one task.
type TaskStatus struct {
	Stage     string `json:"stage"`
	Partition int32  `json:"partition"`
	State     string `json:"state"`
	Waiting   string `json:"waiting,omitempty"` // what it waits for, other than new input

	Lag        int64     `json:"lag"` // offsets from its last commit to the ends of its inputs
	LagSeconds float64   `json:"lag_seconds"`
	Watermark  time.Time `json:"watermark,omitzero"`

	RestoreLag     int64   `json:"restore_lag"` // changelog offsets that it has yet to read
	RestoreSeconds float64 `json:"restore_seconds"`
}

func (p *process) status() Status {
	s := Status{Job: p.config.Job, Instance: p.instance, Tasks: []TaskStatus{}}
	if w := p.current.Load(); w != nil {
		now := time.Now()
		for _, r := range w.supervisor.snapshot() {
			if r.ctx.Err() == nil {
				s.Tasks = append(s.Tasks, r.status(now))
			}
		}
	}
	return s
}

func (r *role) status(now time.Time) TaskStatus {
	r.mu.Lock()
	s := TaskStatus{Stage: r.id.Stage, Partition: r.id.Partition, State: string(r.phase), Waiting: r.waiting}
	if r.phase != phaseRunning {
		s.RestoreLag, s.RestoreSeconds = max(0, r.restore.to-r.restore.at), r.restore.left(now).Seconds()
	}
	r.mu.Unlock()
	a := r.running.Load()
	if a == nil {
		return s
	}
	for i, in := range *a.committed.Load() {
		s.Lag += max(0, a.cursors[i].Ends().High-in.Offset)
	}
	progress := a.task.Progress()
	if s.Lag > 0 && progress.Timestamp >= 0 {
		s.LagSeconds = max(0, now.Sub(time.UnixMilli(progress.Timestamp)).Seconds())
	}
	if progress.Watermark != task.Never && progress.Watermark != task.Forever {
		s.Watermark = time.UnixMilli(progress.Watermark).UTC()
	}
	return s
}
