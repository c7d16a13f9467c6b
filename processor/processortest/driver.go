package processortest

import (
	"cmp"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/lockstep-streams/lockstep/internal/calls"
	"github.com/lockstep-streams/lockstep/internal/changelog"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/state"
)

// Options set up a Driver. The zero value works.
type Options struct {
	// Partitions is how many each topic starts with. The default is 3. As on Kafka, one that gets no records holds
	// event time back after a re-key, so use 1, or [Driver.End], to see windows close with few keys.
	Partitions int
	// Now is where the clock starts. The default is the start of 2030, UTC.
	Now time.Time
	// DeadLetterErrors is [processor.Config.DeadLetterErrors].
	DeadLetterErrors bool
	// Seed, unless it is zero, makes the driver interleave, commit and crash at random. One seed gives one run.
	Seed uint64
}

// Driver runs one job.
type Driver struct {
	t          testing.TB
	options    Options
	job        string
	generation changelog.Generation
	declared   graph.Plan
	plan       graph.Plan // with the topics that its patterns match
	now        time.Time
	random     *rand.Rand // nil without a seed

	topics map[string]*topic
	db     *state.DB
	tasks  []*runner // nil while the job is down

	upstream  *upstream
	lastWrite time.Time // the moment of the last record that was written

	ids         *rand.ChaCha8
	slowMemory  *calls.Budget
	pausedCalls map[string]bool

	redriven       map[place]bool  // the dead letters that were sent back
	lagging        map[string]bool // by stage
	paused, ending bool
	ended          int // how many stages have been given their ends
	endedAt        time.Time
	endPauses      int // see [maxEndPauses]
	err            error
	errSeen        bool
}

// New starts a job. A mistake in its declarations fails the test, and so does a stop that [Driver.Err] was not asked about.
func New(t testing.TB, job *processor.Job, options Options) *Driver {
	t.Helper()
	options.Partitions = cmp.Or(options.Partitions, 3)
	if options.Partitions < 0 {
		t.Fatal("processortest: Options.Partitions is negative")
	}
	d := &Driver{t: t, options: options, now: options.Now, topics: map[string]*topic{}, lagging: map[string]bool{}, redriven: map[place]bool{}}
	if d.now.IsZero() {
		d.now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	d.ids, d.pausedCalls = new(rand.ChaCha8), map[string]bool{}
	d.seedIDs(0)
	cache := 8 << 20
	if options.Seed != 0 {
		d.random = rand.New(rand.NewPCG(options.Seed, 0))
		cache >>= d.random.IntN(16)
	}
	d.slowMemory = calls.NewBudget(slowCallBytes)
	var err error
	d.db, err = state.Open("state", state.Options{InMemory: true, DiskCacheBytes: 4 << 20, CacheBytes: cache})
	d.must(err)
	t.Cleanup(func() {
		d.halt()
		d.must(d.db.Close())
		if d.err != nil && !d.errSeen {
			t.Errorf("the job stopped: %v", d.err)
		}
	})
	d.Deploy(job)
	return d
}

func (d *Driver) naming() graph.Naming { return graph.Naming{Job: d.job, Generation: d.generation} }

func (d *Driver) must(err error) {
	if err != nil {
		d.t.Helper()
		d.t.Fatalf("processortest: %v", err)
	}
}

// Deploy replaces the job with another release of it, which takes over its state and offsets.
func (d *Driver) Deploy(job *processor.Job) {
	d.t.Helper()
	declared := job.Stage(graph.MainStage).(graph.Holder).Builder()
	plan, err := declared.Build()
	d.must(err)
	d.job, d.declared, d.plan = cmp.Or(d.job, declared.Name()), *plan, *plan
	d.plan.Final = false
	d.Crash()
}

// Crash kills the worker, deletes its disk and starts it again, so that only what was committed remains.
// It also restarts a job that had stopped.
func (d *Driver) Crash() {
	d.t.Helper()
	d.halt()
	d.wipe()
	d.err, d.errSeen = nil, false
	d.run()
}

// Now is the job's wall clock.
func (d *Driver) Now() time.Time { return d.now }

// Advance moves the wall clock forward, stopping wherever a timer or a retry is due.
func (d *Driver) Advance(by time.Duration) {
	d.t.Helper()
	d.run()
	// An idle input asks to be looked at regularly, which is too often for a jump of a year.
	least := max(by/10_000, time.Millisecond)
	for target := d.now.Add(by); d.now.Before(target); d.run() {
		next := target
		for _, r := range d.tasks {
			if until, _ := r.task.Wait(); !until.IsZero() && until.Before(next) && !d.paused && !d.lags(r.stage) {
				next = until
			}
		}
		d.now = d.now.Add(min(max(next.Sub(d.now), least), target.Sub(d.now)))
	}
}

// Pause stops the job, so that what is sent piles up as it would in an outage or before a backfill.
func (d *Driver) Pause() { d.paused = true }

// Resume works through what has piled up.
func (d *Driver) Resume() {
	d.t.Helper()
	d.paused = false
	d.run()
}

// End says that the inputs are complete, as [processor.Job.Final] does: every window closes and every event-time timer fires.
// It moves the clock past the pauses of retries and rate limits, unless they seem to go on for ever.
func (d *Driver) End() {
	d.t.Helper()
	d.halt()
	d.plan.Final, d.ending, d.ended = true, true, 0
	d.endedAt, d.endPauses = d.now, 0
	clear(d.lagging)
	clear(d.pausedCalls)
	d.Resume()
	d.halt()
	d.plan.Final, d.ending = false, false // The job starts again when it is next needed.
}

// Err returns the error with which the job has stopped, or nil if it runs.
func (d *Driver) Err() error {
	d.errSeen = d.err != nil
	return d.err
}
