package processortest

import (
	"context"
	"time"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/progress"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// moment is the clock by which tasks tell what was written before what. The test's own may stand still, so this one
// also moves a nanosecond with each record.
func (d *Driver) moment() time.Time {
	if d.lastWrite.After(d.now) {
		return d.lastWrite
	}
	return d.now
}

// upstream tells tasks how far earlier stages have come, with the tracker that workers use. It implements
// [task.Upstream] for them, and [progress.Cluster] for the tracker.
type upstream struct {
	driver   *Driver
	tracker  *progress.Tracker
	offsets  map[string][]progress.Offset
	reports  progress.Reports
	lookedAt time.Time
	stale    bool // a task was given a report that was out of date
}

func newUpstream(d *Driver) *upstream {
	u := &upstream{driver: d, offsets: map[string][]progress.Offset{}}
	u.tracker = progress.NewTracker(progress.Job{Naming: d.naming(), Plan: &d.declared, Bound: d.bound, UntilEnd: d.ending}, u, d.moment)
	return u
}

// committed notes a task's offsets.
func (u *upstream) committed(partition int32, inputs []changelog.Input, metadata string) {
	read, err := changelog.ParseMetadata(metadata)
	u.driver.must(err)
	for _, in := range inputs {
		u.offsetsOf(in.Topic)[partition] = progress.Offset{At: in.Offset, Metadata: read}
	}
	u.lookedAt = time.Time{}
}

func (u *upstream) offsetsOf(topic string) []progress.Offset {
	if u.offsets[topic] == nil {
		u.offsets[topic] = make([]progress.Offset, u.driver.topic(topic).count())
	}
	return u.offsets[topic]
}

// Report is out of date now and then if the driver has a seed, as it mostly is on a cluster.
func (u *upstream) Report(in *graph.Input) *task.Report {
	d := u.driver
	switch {
	case u.lookedAt.Equal(d.moment()):
	case u.reports != nil && d.chance(2):
		u.stale = true
	default:
		// The first look may only finish with the ends that an earlier one read.
		for range 2 {
			var err error
			u.reports, err = u.tracker.Look(context.Background())
			d.must(err)
		}
		u.lookedAt = d.moment()
	}
	return u.reports[in]
}

func (u *upstream) Ask() {}

// owesNews reports whether some task has to be stepped again to hear the latest.
func (u *upstream) owesNews() bool {
	stale := u.stale
	u.stale = false
	return stale
}

func (u *upstream) Counts(_ context.Context, topics []string) (progress.Counts, error) {
	counts := progress.Counts{}
	for _, topic := range topics {
		counts[topic] = u.driver.topic(topic).count()
	}
	return counts, nil
}

func (u *upstream) HighWatermarks(_ context.Context, topics progress.Counts) (map[string][]int64, error) {
	ends := map[string][]int64{}
	for topic := range topics {
		for _, log := range u.driver.topic(topic).logs {
			ends[topic] = append(ends[topic], int64(len(log)))
		}
	}
	return ends, nil
}

func (u *upstream) Offsets(_ context.Context, topics progress.Counts, _ bool) (map[string][]progress.Offset, error) {
	offsets := map[string][]progress.Offset{}
	for topic := range topics {
		offsets[topic] = u.offsetsOf(topic)
	}
	return offsets, nil
}
