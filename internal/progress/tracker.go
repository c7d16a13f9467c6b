package progress

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// Counts are the partition counts of some topics.
type Counts map[string]int32

// Offset is a committed offset. One that the job has not committed has the number zero.
type Offset struct {
	At int64
	changelog.Metadata
}

// Cluster is what a Tracker asks of Kafka. Each list has one entry for each partition that was asked about.
type Cluster interface {
	Counts(ctx context.Context, topics []string) (Counts, error)
	HighWatermarks(ctx context.Context, topics Counts) (map[string][]int64, error)
	// Offsets returns the job's offsets. If stable is set, it waits until no transaction can change one.
	Offsets(ctx context.Context, topics Counts, stable bool) (map[string][]Offset, error)
}

// Reports are by input.
type Reports map[*graph.Input]*task.Report

// Tracker follows the stages that later ones need to hear of.
type Tracker struct {
	job     Job
	cluster Cluster
	moment  func() time.Time

	inputs   []*graph.Input // those that get reports
	byStage  map[*graph.Stage]*writer
	searches map[*graph.Input]*search
	counts   Counts // of the topics that the writers read, as of the end of the last look
}

// writer is one stage that is followed.
type writer struct {
	*graph.Stage
	topics  []string // that it reads, as of the last count
	awaited bool     // its completeness is needed, and not only its time

	offsets  map[string][]Offset
	complete time.Time
	// Once its offsets have reached target, the stage is complete as of targetAt.
	target   map[string][]int64
	targetAt time.Time
}

// Job is what a [Tracker] follows.
type Job struct {
	graph.Naming
	Plan *graph.Plan
	// Bound returns a stage that has a pattern with the topics that it matches now.
	Bound    func(*graph.Stage) *graph.Stage
	UntilEnd bool
}

// NewTracker returns nil if no task of the job needs a report.
func NewTracker(job Job, cluster Cluster, moment func() time.Time) *Tracker {
	t := &Tracker{job: job, cluster: cluster, moment: moment, byStage: map[*graph.Stage]*writer{}, searches: map[*graph.Input]*search{}}
	for _, stage := range slices.Backward(job.Plan.Stages) {
		self := t.byStage[stage]
		for _, in := range stage.Inputs {
			if job.Handover(in) != "" {
				t.searches[in] = &search{input: in}
			}
			if in.SendsTime() || in.AwaitsWriters() || t.searches[in] != nil {
				t.inputs = append(t.inputs, in)
			}
			if in.SendsTime() || in.AwaitsWriters() {
				t.follow(in.Writers, in.AwaitsWriters())
			}
			if self != nil && self.awaited {
				t.follow(in.Writers, true)
			}
		}
	}
	if len(t.inputs) == 0 {
		return nil
	}
	return t
}

func (t *Tracker) follow(stages []*graph.Stage, awaited bool) {
	for _, stage := range stages {
		if t.byStage[stage] == nil {
			t.byStage[stage] = &writer{Stage: stage}
		}
		t.byStage[stage].awaited = t.byStage[stage].awaited || awaited
	}
}

// Partitions is how many the last look asked about.
func (t *Tracker) Partitions() (sum int) {
	for _, count := range t.counts {
		sum += int(count)
	}
	return sum
}

// Look asks the cluster, and returns new reports.
//
// The partitions are counted last. A partition that was added before the offsets were read may hold records earlier
// than the times that those show, so a look that finds a new count starts again.
func (t *Tracker) Look(ctx context.Context) (Reports, error) {
	for {
		began := t.moment()
		if t.counts != nil {
			for _, stage := range t.job.Plan.Stages {
				if err := t.lookAtStage(ctx, stage, began); err != nil {
					return nil, err
				}
			}
		}
		counts, err := t.cluster.Counts(ctx, t.topics())
		if err != nil {
			return nil, err
		}
		for topic, known := range t.counts {
			counts[topic] = max(counts[topic], known) // A broker may be behind on the news.
		}
		if maps.Equal(counts, t.counts) {
			return t.reports(began), nil
		}
		t.counts = counts
		for _, w := range t.byStage {
			w.target, w.complete = nil, time.Time{}
		}
	}
}

// topics lists what the writers read now.
func (t *Tracker) topics() (all []string) {
	for _, w := range t.byStage {
		stage := w.Stage
		if stage.Pattern != nil {
			stage = t.job.Bound(stage)
		}
		w.topics = topicsOf(t.job.Naming, stage)
		all = append(all, w.topics...)
	}
	for in := range t.searches {
		all = append(all, in.Name)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func topicsOf(naming graph.Naming, stage *graph.Stage) (topics []string) {
	for _, in := range stage.Inputs {
		topics = append(topics, naming.Topic(in))
	}
	return append(topics, naming.Handovers(stage)...)
}

// countsOf leaves out a topic that has not been counted. The look then starts again.
func (t *Tracker) countsOf(w *writer) Counts {
	counts := Counts{}
	for _, topic := range w.topics {
		if count, counted := t.counts[topic]; counted {
			counts[topic] = count
		}
	}
	return counts
}

func (t *Tracker) lookAtStage(ctx context.Context, stage *graph.Stage, began time.Time) error {
	for _, in := range stage.Inputs {
		if s := t.searches[in]; s != nil {
			if err := t.lookAtSearch(ctx, s, began); err != nil {
				return err
			}
		}
	}
	if w := t.byStage[stage]; w != nil {
		return t.lookAt(ctx, w, began)
	}
	return nil
}

func (t *Tracker) lookAt(ctx context.Context, w *writer, began time.Time) (err error) {
	inputs := t.countsOf(w)
	if w.awaited && w.target == nil {
		// The stages before this one were looked at first, so these ends cover all that they are known to have sent.
		w.targetAt = t.completeAt(w.Upstream(), t.handedOverAt(w.Stage, began))
		if w.target, err = t.cluster.HighWatermarks(ctx, inputs); err != nil {
			w.target = nil
			return err
		}
	}
	if w.offsets, err = t.cluster.Offsets(ctx, inputs, false); err != nil {
		return err
	}
	if w.awaited && w.reachedTarget() {
		w.complete, w.target = w.targetAt, nil
	}
	return nil
}

// reachedTarget counts only the job's own offsets: a task that has not committed may yet start somewhere else. Nor
// does it count those of a release that lacked one of the stage's views, whose rows are yet to be sent.
func (w *writer) reachedTarget() bool {
	for topic, ends := range w.target {
		for partition, end := range ends {
			if o := w.offsets[topic][partition]; o.Number == 0 || o.Busy || o.At < end || w.lacksView(o) {
				return false
			}
		}
	}
	return true
}

func (w *writer) lacksView(o Offset) bool {
	return slices.ContainsFunc(w.Rekeys, func(to *graph.Input) bool {
		_, named := o.Sent[to.Name]
		return to.FromView && !named
	})
}

// completeAt returns the moment as of which all the stages are complete, and latest if that is earlier.
func (t *Tracker) completeAt(stages []*graph.Stage, latest time.Time) time.Time {
	for _, stage := range stages {
		if w := t.byStage[stage]; w != nil && w.complete.Before(latest) {
			latest = w.complete
		}
	}
	return latest
}

func (t *Tracker) reports(began time.Time) Reports {
	reports, ended := Reports{}, t.moment()
	for _, in := range t.inputs {
		r := &task.Report{Began: began, Ended: ended, Complete: t.completeAt(in.Writers, began), Time: task.Never}
		if in.SendsTime() {
			r.Senders, r.Time, r.Slowest = slowestSender(in, t.byStage[in.Writers[0]].offsets)
		}
		if s := t.searches[in]; s != nil {
			r.Search = s.SearchReport
		}
		reports[in] = r
	}
	return reports
}

// slowestSender finds the least time that the tasks of a stage have published for a re-key.
func slowestSender(rekey *graph.Input, offsets map[string][]Offset) (senders int32, least int64, slowest int32) {
	// Each input's offset carries the same. While a stage grows, one input has more partitions than the others.
	var tasks []Offset
	for _, topic := range slices.Sorted(maps.Keys(offsets)) {
		if len(offsets[topic]) > len(tasks) {
			tasks = offsets[topic]
		}
	}
	least = task.Forever
	for partition, o := range tasks {
		at, published := o.Sent[rekey.Name]
		if !published {
			at = task.Never
		}
		if at < least {
			least, slowest = at, int32(partition)
		}
	}
	return int32(len(tasks)), least, slowest
}

// FinalTime returns the time of a re-key whose sending stage has finished its run.
func FinalTime(ctx context.Context, cluster Cluster, naming graph.Naming, rekey *graph.Input, senders *graph.Stage) (int64, error) {
	counts, err := cluster.Counts(ctx, topicsOf(naming, senders))
	if err != nil {
		return 0, err
	}
	// A commit has succeeded a moment before its offsets show.
	offsets, err := cluster.Offsets(ctx, counts, true)
	if err != nil {
		return 0, err
	}
	_, least, _ := slowestSender(rekey, offsets)
	return least, nil
}
