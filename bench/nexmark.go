package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/bench/internal/nexmark"
	"github.com/lockstep-streams/lockstep/bench/internal/report"
	"github.com/lockstep-streams/lockstep/internal/testing/oracle"
)

const (
	nexmarkSuite, nexmarkJob = "nexmark", "bench/nexmark"
	nexmarkSideTopic         = "bench-nexmark-side"

	warmEvents, timedEvents = 1_000_000, 2_000_000
	eventsPerSecond         = 10_000 // of event time, as in the published model
)

// allScenarios starts with the suite.
func allScenarios() []scenario { return slices.Concat(nexmarkScenarios(), scenarios) }

// nexmarkScenarios has one for each query.
func nexmarkScenarios() (all []scenario) {
	for _, q := range nexmark.Queries {
		s := scenario{
			name: q.Name, suite: nexmarkSuite, about: "Nexmark: " + q.About, job: nexmarkJob, heap: "1g",
			sides: onHeap,
			run:   func(ctx context.Context, t *trial) error { return t.runQuery(ctx, q) },
		}
		if slices.Contains([]string{"q18", "q19", "q20"}, q.Name) { // Their state holds whole bids.
			s.heap, s.sides = "3g", []string{report.Streams, report.Flink, report.FlinkRocksDB, report.Lockstep}
		}
		all = append(all, s)
	}
	return all
}

func (t *trial) runQuery(ctx context.Context, q nexmark.Query) error {
	warm, timed := t.count(warmEvents), t.count(timedEvents)
	in := nexmark.Input{Events: warm + timed, PerSecond: eventsPerSecond, Seed: 1}
	if err := t.preload(ctx, nexmarkSideTopic, 1, nexmark.SideRows, nexmark.SideRecords); err != nil {
		return err
	}
	if t.answered != q.Name {
		t.answered, t.answer = q.Name, q.Answer(in)
	}
	settings := []string{"query=" + q.Name, "side=" + nexmarkSideTopic}
	d := deployment{
		flags:    []string{"--query", q.Name, "--side", nexmarkSideTopic},
		settings: slices.Concat(settings, streamsThroughput, streamsNexmark),
		flink:    slices.Concat(settings, flinkNexmark, []string{"ends=" + endsOf(in.Events+partitions)}),
	}
	return t.deploy(ctx, d, func(ctx context.Context, f *fleet) error {
		records, stop := iter.Pull(in.Records(partitions))
		defer stop()
		release, err := f.warmUp(ctx, take(records, warm), take(records, timed+partitions))
		if err != nil {
			return err
		}
		measured, err := f.timeQuery(ctx, release, t.answer.NewChecker(t.side == report.Streams))
		if err == nil {
			t.record("", figures{
				"rate": float64(timed) / measured.took.Seconds(), "cpu": float64(measured.used.Microseconds()) / float64(timed),
				"memory": f.workers[0].peak, "outputs": float64(measured.outputs),
				"compiling": 100 * measured.compiling.Seconds() / max(measured.used, time.Millisecond).Seconds(),
			})
		}
		return err
	})
}

// endsOf lists the end offsets of partitions that get so many records in turn.
func endsOf(records int) string {
	var ends []string
	for p := range partitions {
		ends = append(ends, strconv.Itoa((records-p+partitions-1)/partitions))
	}
	return strings.Join(ends, ",")
}

func take(next func() (*kgo.Record, bool), count int) iter.Seq[*kgo.Record] {
	return each(count, func(int) *kgo.Record {
		record, _ := next()
		return record
	})
}

// warmUp starts a worker, and returns once it has handled the first records and come to rest. The others are then in
// an open transaction, which release commits: so a warm worker meets a whole backlog at one known moment.
func (f *fleet) warmUp(ctx context.Context, first, others iter.Seq[*kgo.Record]) (release func() error, err error) {
	manual := kgo.RecordPartitioner(kgo.ManualPartitioner())
	patient := kgo.RecordDeliveryTimeout(0) // It would count from the records' timestamps, which are years ago.
	if err := f.produce(ctx, f.input, first, manual, patient); err != nil {
		return nil, err
	}
	warm, err := f.written(ctx, f.input)
	if err != nil {
		return nil, err
	}
	if _, err := f.start("only", false); err != nil {
		return nil, err
	}
	// Flink takes every transactional id that starts with its job's name for its own.
	client, err := f.producer(f.input, manual, patient, kgo.TransactionalID("feed-"+f.name), kgo.TransactionTimeout(15*time.Minute))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, client.Close)
	if err := client.BeginTransaction(); err != nil {
		return nil, err
	}
	if err := send(ctx, client, others); err != nil {
		return nil, err
	}
	runtime.GC() // rather now than beside the worker
	if err := f.awaitRest(ctx, warm, func() {}); err != nil {
		return nil, err
	}
	return func() error { return client.EndTransaction(ctx, kgo.TryCommit) }, f.awaitCompilers(ctx)
}

// awaitCompilers returns once a JVM's compilers have worked off their queue.
func (f *fleet) awaitCompilers(ctx context.Context) error {
	const while, busy = 300 * time.Millisecond, 10 * time.Millisecond
	for before := time.Duration(0); ; {
		now := f.newest().compiling()
		if now-before <= busy {
			return nil
		}
		before = now
		if err := sleep(ctx, while); err != nil {
			return err
		}
	}
}

// A sample says how much output had committed at one moment of a run.
type sample struct {
	took, used time.Duration // by the clock, and of processor time
	stable     [partitions]int64

	// Only the sample that ends a run has these.
	outputs   int
	compiling time.Duration // the processor time of a JVM's compilers
}

// timeQuery releases the backlog, and returns the first sample by which the last output had committed. Reading the
// outputs would take processor time from the worker, so that waits until it is at rest.
func (f *fleet) timeQuery(ctx context.Context, release func() error, checker *nexmark.Checker) (sample, error) {
	w := f.workers[0]
	input, err := f.written(ctx, f.input)
	if err != nil {
		return sample{}, err
	}
	if f.onFlink() { // A job that ends may not commit its last offsets to the group. Its checkpoint has them.
		input = 0
	}
	finishProfile := f.startProfile(ctx, w)
	defer finishProfile()
	var samples []sample
	compiled := w.compiling()
	began, used := time.Now(), w.usage()
	look := func() {
		offsets, err := f.admin.ListCommittedOffsets(ctx, f.output)
		if err := errors.Join(err, offsets.Error()); err != nil {
			f.fail(err)
		}
		s := sample{took: time.Since(began), used: w.usage() - used}
		for p, o := range offsets[f.output] {
			s.stable[p] = o.Offset
		}
		samples = append(samples, s)
	}
	if err := release(); err != nil {
		return sample{}, err
	}
	if err := f.awaitRest(ctx, input, look); err != nil {
		return sample{}, err
	}
	compiling := w.compiling() - compiled
	finishProfile()
	ends, err := f.checkQuery(ctx, checker, look)
	if err != nil {
		return sample{}, err
	}
	end, err := firstCovering(samples, ends)
	end.compiling = compiling
	end.outputs, _ = checker.Progress()
	return end, err
}

// checkQuery reads all outputs and stops the worker. It returns the offset after each partition's last output.
func (f *fleet) checkQuery(ctx context.Context, checker *nexmark.Checker, look func()) (ends [partitions]int64, err error) {
	reader, err := oracle.Follow(f.output, func(r *kgo.Record) {
		checker.Observe(r.Key, r.Value)
		ends[r.Partition] = r.Offset + 1
	}, f.seeds())
	if err != nil {
		return ends, err
	}
	err = await(ctx, "the outputs", f.patience, func() (int, bool) {
		look()
		return checker.Progress()
	})
	if err == nil { // A job that refines may repeat right values until it stops, so the sampling goes on.
		f.workers[0].signal(syscall.SIGTERM)
		err = await(ctx, "the worker to exit", f.patience, func() (int, bool) {
			exited := !f.workers[0].running()
			look()
			return 0, exited
		})
	}
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, f.patience)
		defer cancel()
		err = reader.CatchUp(ctx)
		look()
	}
	reader.Close()
	return ends, errors.Join(checker.Err(), err)
}

func firstCovering(samples []sample, ends [partitions]int64) (sample, error) {
	for _, s := range samples {
		covered := true
		for p, end := range ends {
			covered = covered && s.stable[p] >= end
		}
		if covered {
			return s, nil
		}
	}
	return sample{}, fmt.Errorf("the worker still had outputs to write when it was stopped, up to %v", ends)
}
