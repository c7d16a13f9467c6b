package entries

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/operate"
	"github.com/lockstep-streams/lockstep/internal/scratch"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/state"
	"github.com/lockstep-streams/lockstep/txn"
)

const (
	// tasksAtOnce is how many changelog partitions are read at once.
	tasksAtOnce = 4
	// While a job runs, compaction may remove a record ahead of the reader in favour of one beyond the reader's goal,
	// and the key would seem absent. So reading goes on to the new end, until a pass is too short for that.
	shortPass = 2 * time.Second
	maxPasses = 20

	spoolName = "entries"
	taskSize  = 4
)

// snapshot is one table, as each task's last commit has left it.
type snapshot struct {
	table     *graph.Table
	layout    *layout.Layout
	changelog topics.Info
	tasks     []changelog.TaskRecord
	now       time.Time

	// spool holds each changelog value under its stored key, followed by its task.
	spool   *scratch.Spool
	filling sync.Mutex
}

// held is one task's entry.
type held struct {
	graph.Entry
	task   int32
	stored []byte
	live   bool
}

// read takes a snapshot. If only is not nil, it may leave out the entries of other keys.
func read(ctx context.Context, job *operate.Job, l *layout.Layout, space *scratch.Space, table *graph.Table, only []byte) (*snapshot, error) {
	s := &snapshot{table: table, layout: l, now: time.Now(), spool: space.Table(spoolName)}
	var err error
	if s.changelog, err = changelogOf(l, table); err != nil {
		return nil, err
	}
	// The offsets are read first, so that no changelog can seem to be behind them.
	if err := s.readOffsets(ctx, job); err != nil {
		return nil, err
	}
	reading, readingCtx := errgroup.WithContext(ctx)
	reading.SetLimit(tasksAtOnce)
	for task := range s.changelog.Partitions {
		reading.Go(func() error { return s.readTask(readingCtx, job, &s.tasks[task], only) })
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	return s, s.spool.Flush()
}

func changelogOf(l *layout.Layout, table *graph.Table) (topics.Info, error) {
	name := l.Job.Naming().Changelog(table.Stage.Name)
	found, exists := l.Topics[name]
	if !exists {
		return found, fmt.Errorf("there is no topic %s: job %s has not yet run this stage on this cluster, or the topic was deleted", name, l.Job.Name)
	}
	return found, nil
}

func (s *snapshot) readOffsets(ctx context.Context, job *operate.Job) error {
	stage := s.table.Stage
	for task := range s.changelog.Partitions {
		s.tasks = append(s.tasks, changelog.TaskRecord{Job: job.Name, Stage: stage.Name, Changelog: s.changelog.Partition(task)})
	}
	naming := s.layout.Job.Naming()
	for _, name := range naming.Read(stage) {
		input, exists := s.layout.Topics[name]
		if !exists {
			continue
		}
		offsets, err := failure.RetryBriefly(ctx, operate.Patience, func() (layout.Offsets, error) {
			return layout.CommittedOffsets(ctx, &txn.Group{Name: job.Name, Client: job.Client}, input)
		})
		if err != nil {
			return err
		}
		for task := range min(input.Partitions, s.changelog.Partitions) {
			source := changelog.Source{Topic: input, Redrive: name == naming.Redrive(stage.Name), Group: offsets[task][name]}
			s.tasks[task].Sources = append(s.tasks[task].Sources, source)
		}
	}
	return nil
}

// readTask reads a changelog partition up to one of its commit records, and fills in what it says of the task.
func (s *snapshot) readTask(ctx context.Context, job *operate.Job, task *changelog.TaskRecord, only []byte) error {
	partition := task.Changelog
	span, err := job.Span(ctx, partition)
	if err != nil {
		return err
	}
	if task.Head, err = changelog.ReadHead(ctx, job.Scan, partition, span); err != nil {
		return err
	}
	var commit []byte
	atCommit, finishing := true, false
	prefix := []byte(s.table.Name + "\x00")
	take := func(r *fetch.Record) (more bool, err error) {
		atCommit = string(r.Key) == state.CommitKey || string(r.Key) == changelog.OriginKey
		if string(r.Key) == state.CommitKey {
			commit = append(commit[:0], r.Value...)
			return !finishing, nil
		}
		key, ours := bytes.CutPrefix(r.Key, prefix)
		if !ours || !bytes.Contains(key, only) {
			return true, nil
		}
		s.filling.Lock()
		defer s.filling.Unlock()
		return true, s.spool.Add(withTask(key, partition.Index), r.Value)
	}
	// onward reads what has been written since the last pass.
	onward := func() error {
		now, err := job.Span(ctx, partition)
		if err != nil {
			return err
		}
		span = fetch.Span{Start: span.End, End: now.End}
		return job.Scan(ctx, partition, span, take)
	}
	span.End = span.Start
	for pass, long := 0, true; long; pass++ {
		if pass == maxPasses {
			return fmt.Errorf("changelog %s grows faster than it can be read from here: run the command nearer to the brokers, or stop the job", partition)
		}
		began := time.Now()
		if err := onward(); err != nil {
			return err
		}
		long = time.Since(began) > shortPass
	}
	// The end may have been in the middle of a transaction. That has committed by now, so the rest of it is there.
	if finishing = !atCommit; finishing {
		if err := onward(); err != nil {
			return err
		}
	}
	return noteCommit(task, commit, atCommit)
}

func noteCommit(task *changelog.TaskRecord, commit []byte, isLast bool) (err error) {
	if commit != nil {
		task.Last, err = changelog.DecodeCommit(commit)
	}
	if err != nil {
		return fmt.Errorf("changelog %s: %w", task.Changelog, err)
	}
	task.Foreign = !isLast && commit == nil
	return nil
}

// check refuses a changelog that is not whole, or not of this build's table. What is wrong with an input stops no read.
func (s *snapshot) check() error {
	stored := false
	for _, task := range s.tasks {
		for _, finding := range changelog.Judge(task).Findings {
			if finding.Problem == changelog.StateLost || finding.Problem == changelog.OtherJob {
				return finding.Refusal()
			}
		}
		has, err := checkReadable(s.table, task.Last)
		if err != nil {
			return err
		}
		stored = stored || has
	}
	if !stored {
		return fmt.Errorf("no task has committed %q yet: run this build first", s.table.Name)
	}
	return nil
}

func withTask(key []byte, task int32) []byte {
	return binary.BigEndian.AppendUint32(slices.Clip(key), uint32(task))
}

func (s *snapshot) moment(task int32) graph.Moment {
	return graph.Moment{Last: s.tasks[task].Last, Now: s.now}
}

// each visits all that is stored, live or not, in the order of the stored keys.
func (s *snapshot) each(ctx context.Context, visit func(held) error) error {
	return s.spool.Each(spoolName, func(key, value []byte) error {
		h, err := s.open(key, value)
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		return visit(h)
	})
}

// under returns what each task has under a stored key, live or not.
func (s *snapshot) under(key []byte) (all []held, err error) {
	scanErr := s.spool.Scan(spoolName, withTask(key, 0), withTask(key, s.changelog.Partitions), func(found, value []byte) bool {
		if len(found) == len(key)+taskSize {
			var h held
			h, err = s.open(found, value)
			all = append(all, h)
		}
		return err == nil
	})
	return all, cmp.Or(scanErr, err)
}

func (s *snapshot) open(keyAndTask, value []byte) (h held, err error) {
	end := len(keyAndTask) - taskSize
	key := keyAndTask[:end:end]
	h.task = int32(binary.BigEndian.Uint32(keyAndTask[end:]))
	var known bool
	if h.stored, known = bytes.CutPrefix(value, []byte{state.Version}); !known {
		err = state.ErrFormat
	} else {
		h.Entry, h.live, err = s.table.ByHand.Layout.Open(key, h.stored, s.moment(h.task))
	}
	if err != nil {
		return h, fmt.Errorf("changelog %s, key %.64q: %w", s.changelog.Partition(h.task), key, err)
	}
	return h, nil
}
