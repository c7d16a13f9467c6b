package task

import (
	"cmp"
	"maps"
	"slices"

	"github.com/google/btree"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/graph"
)

// New prepares a task. It must be halted in the end.
func New(env Env) (*Task, error) {
	t := &Task{
		env: env, stage: env.Stage, store: env.Copy.NewStore(), commit: env.Start, rekeys: map[*graph.Input]*rekey{},
		tracer: TracerOf(env.Plan), now: env.Now(), stride: 1, wallClock: Never,
		watermark: Never, reached: Never, finishedTime: Never, movedAt: env.Moment(),
	}
	t.meter.Init(env.Plan)
	t.shownTime.Store(Never)
	t.lastTime.Store(Never)
	t.call = newCall(t, t.stage)
	if err := cmp.Or(t.recordTypes(), t.openTables()); err != nil {
		t.store.Close()
		return nil, err
	}
	t.openInputs()
	if err := t.openSlowCalls(); err != nil {
		t.store.Close()
		return nil, err
	}
	t.stage.NoteRekeyRules(&t.commit)
	t.openTime()
	if t.env.NeedsCommit || env.Start.Number == 0 {
		t.finish(nil, 0)
	}
	return t, nil
}

// recordTypes puts this build's types into the task's commits. If they differ from the last commit's it asks for a
// commit at once. Otherwise a quiet task would skip a release, and take its change and the next for a rename.
func (t *Task) recordTypes() (err error) {
	if t.commit.Types, _, err = t.stage.FollowTypes(t.env.Start); err != nil {
		return failure.Mark(failure.Fatal, err)
	}
	if t.stage.WritesTags() {
		t.commit.Require(changelog.Versions)
	}
	t.env.NeedsCommit = t.env.NeedsCommit || !maps.Equal(t.commit.Types, t.env.Start.Types)
	return nil
}

func (t *Task) openTables() error {
	t.commit.Stage, t.commit.Tables, t.commit.Settings = t.stage.Name, map[string]string{}, t.stage.Settings()
	for _, spec := range t.stage.Tables {
		table, err := t.store.Table(spec.Name, spec.Shape == graph.QueueShape)
		if err != nil {
			return err
		}
		t.tables, t.commit.Tables[spec.Name] = append(t.tables, table), spec.Shape
	}
	for _, spec := range t.stage.Queues {
		q := &queue{Queue: spec, table: t.tables[spec.Index], fire: newFire(spec, &t.call), head: btree.NewOrderedG[string](16)}
		if _, _, err := q.first(); err != nil {
			return err
		}
		t.queues = append(t.queues, q)
		if _, existed := t.env.Start.Tables[spec.Name]; spec.Starts && !existed && t.env.Start.Number > 0 {
			t.call.Enqueue(spec, 0, nil, nil)
			t.env.NeedsCommit = true
		}
	}
	return t.openRetired()
}

func (t *Task) openInputs() {
	t.commit.Inputs = append(ownLines[changelog.Input](), t.commit.Inputs...)
	nextHandover := len(t.commit.Inputs) - len(t.naming().Handovers(t.stage))
	for i := range nextHandover {
		at := &t.commit.Inputs[i]
		in := &input{at: at, call: &t.call, feed: t.env.Feeds[i], watermark: Never, end: End{Offset: Forever}, lastSeen: at.Offset, activeAt: t.now}
		t.inputs = append(t.inputs, in)
		if i < len(t.stage.Inputs) {
			t.declare(in, t.stage.Inputs[i])
		}
		if in.Input != nil && t.naming().Handover(in.Input) != "" {
			t.openHandover(in, i, nextHandover)
			nextHandover++
		}
	}
}

func (t *Task) naming() graph.Naming {
	return graph.Naming{Job: t.env.Job, Generation: t.env.Generation}
}

func (t *Task) declare(in *input, spec *graph.Input) {
	in.Input, in.reader, in.keepsTime = spec, newReader(spec, &t.call), spec.KeepsTime()
	in.at.Fills, in.at.Rewound = append([]string{}, spec.Fills...), false
	if in.keepsTime && len(in.at.Watermarks) > 0 {
		in.watermark = slices.Min(in.at.Watermarks)
	}
	in.at.Watermarks = nil
	if in.keepsTime {
		in.at.Watermarks = append(ownLines[int64](), in.watermark)
	}
	if spec.SendsTime() || spec.AwaitsWriters() {
		in.upstream = &upstream{latest: t.env.Upstream.Report(spec), senders: ownLines[int64]()}
	}
	if spec.Lookup {
		t.lookups = append(t.lookups, in)
	}
	t.mayWait = t.mayWait || spec.Lookup || spec.SendsTime()
}
