package commit

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/state"
	"github.com/lockstep-streams/lockstep/txn"
)

var only = coordinator.TaskID{Stage: "main"}

// rig is a committer with a stand-in for its group and for its producers.
type rig struct {
	*Committer
	t        *testing.T
	db       *state.DB
	tenure   atomic.Uint64 // under which the member owns the task
	onSend   func() error  // runs inside each transaction
	offsets  chan []txn.Offset
	changed  chan struct{}
	returned chan error
}

func (r *rig) View() (*coordinator.View, <-chan struct{}) {
	return &coordinator.View{Owned: map[coordinator.TaskID]coordinator.Ownership{only: {Tenure: coordinator.Tenure(r.tenure.Load())}}}, nil
}

func (*rig) Generation(map[coordinator.TaskID]coordinator.Tenure) func(context.Context, error) (string, int32, error) {
	return nil
}

func (r *rig) Commit(_ context.Context, t txn.Transaction) (txn.Outcome, error) {
	offset := int64(0)
	for records := t.Records; len(records) > 0; records = t.More() {
		for i := range records {
			records[i].Offset = offset
			offset++
		}
	}
	if err := errors.Join(r.onSend(), t.Verify()); err != nil {
		return txn.Aborted, err
	}
	r.offsets <- t.Offsets
	return txn.Committed, nil
}

func (*rig) Stale() bool { return false }
func (*rig) Close()      {}

func newRig(t *testing.T, onSend func(*rig) error) *rig {
	db, err := state.Open("memory", state.Options{InMemory: true})
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, db: db, offsets: make(chan []txn.Offset, 10), changed: make(chan struct{}, 1), returned: make(chan error, 1)}
	r.onSend = func() error { return onSend(r) }
	r.tenure.Store(1)
	quiet := slog.New(slog.DiscardHandler)
	r.Committer = New(Config{
		Member: r, Beat: new(Beat), MaxBytes: 1 << 20, StopCtx: t.Context(), Log: quiet, Trouble: failure.NewLog(quiet),
		Open:            func(context.Context, kgo.HookBrokerThrottle) (Producer, error) { return r, nil },
		TopicsVersion:   func() uint64 { return 0 },
		StartCountCheck: func(context.Context, []string) func() error { return func() error { return nil } },
		Stop:            func(err error) { t.Error(err) },
		OnChange:        func() { loop.Signal(r.changed) },
		OnOutcome:       func(txn.Outcome, time.Duration) {},
		OnCommitted:     func(coordinator.TaskID, *task.Work) {},
		OnFailure:       func() {},
	})
	go func() {
		r.returned <- r.Run(t.Context())
		close(r.returned)
	}()
	t.Cleanup(func() {
		if err := errors.Join(<-r.returned, db.Close()); err != nil {
			t.Error(err)
		}
	})
	return r
}

// runTask starts a new task at offset 7 in the next epoch, and retires it. Its one piece of work is its first commit.
// It returns the epoch, and the task's disk.
func (r *rig) runTask(changelogAt int64) (*Epoch, *state.Copy) {
	r.t.Helper()
	kafkatest.Receive(r.t, "an epoch", r.changed)
	epoch, local := r.Epoch(), r.db.Create(state.Source{}, time.Now())
	own := epoch.NewTask(Owner{ID: only, Tenure: 1, Changelog: "log", Position: changelogAt})
	own.Start(r.newSource(local, own.Finished))
	own.Retire()
	return epoch, local
}

func (r *rig) newSource(local *state.Copy, finished func(bytes int)) *task.Task {
	r.t.Helper()
	source, err := task.New(task.Env{
		Plan:  new(graph.Plan),
		Stage: &graph.Stage{Name: "main"}, Copy: local, Changelog: &task.Topic{Name: "log"}, Feeds: make([]task.Feed, 1),
		Start: changelog.Commit{Inputs: []changelog.Input{{Topic: "in", Offset: 7}}}, Now: time.Now, Moment: time.Now, Finished: finished,
	})
	if err != nil {
		r.t.Fatal(err)
	}
	return source
}

func succeed(*rig) error { return nil }

func TestARetiringTasksWorkIsCommittedAndThenSaved(t *testing.T) {
	r := newRig(t, succeed)
	_, local := r.runTask(0)
	last, err := changelog.LastCommit(local)
	if offsets := <-r.offsets; len(offsets) != 1 || offsets[0].Offset != 7 || offsets[0].Metadata != last.OffsetMetadata() || last.Number != 1 || err != nil {
		t.Errorf("it committed %+v, and saved %+v (%v)", offsets, last, err)
	}
}

func TestTheWorkOfALostTaskIsDropped(t *testing.T) {
	r := newRig(t, succeed)
	r.tenure.Store(2)
	if epoch, local := r.runTask(0); len(r.offsets) > 0 || local.Position().Last != nil || r.Epoch() != epoch {
		t.Errorf("%d commits, and the disk is at %+v", len(r.offsets), local.Position())
	}
}

func TestACommitThatMustNotSucceedEndsTheEpochAndSavesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		onSend      func(*rig) error
		changelogAt int64
	}{
		"the brokers refuse it":     {onSend: func(*rig) error { return kerr.RequestTimedOut }},
		"the changelog has shrunk":  {onSend: succeed, changelogAt: 50},
		"the task is lost meantime": {onSend: func(r *rig) error { r.tenure.Store(2); return nil }},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.onSend)
			epoch, local := r.runTask(c.changelogAt)
			kafkatest.Receive(t, "the next epoch", r.changed)
			if epoch.Context().Err() == nil || len(r.offsets) > 0 || local.Position().Last != nil {
				t.Errorf("%d commits, and the disk is at %+v", len(r.offsets), local.Position())
			}
			if reason := r.holdup.reason(); !strings.HasPrefix(reason, "a commit to succeed") {
				t.Errorf("tasks are said to wait for %q", reason)
			}
		})
	}
}

func TestARecordThatIsRefusedAgainAndAgainStopsTheWorker(t *testing.T) {
	r := newRig(t, func(*rig) error { return kerr.InvalidRecord })
	for range maxRejections {
		r.runTask(0)
	}
	if err := kafkatest.Receive(t, "the committer to stop", r.returned); !failure.IsRefusal(err) || !errors.Is(err, kerr.InvalidRecord) {
		t.Error(err)
	}
}
