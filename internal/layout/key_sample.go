package layout

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/placement"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

const (
	// sampleOffsets is how much of each partition's end is read.
	sampleOffsets = 512
	// sampleAtOnce is how many partitions are. Each may hold a batch in memory.
	sampleAtOnce = 8
	// samplePatience keeps one partition without a leader from holding up all tasks of its stage.
	samplePatience = 10 * time.Second
)

// keySampler implements [placement.Sampler] for one stage.
type keySampler struct {
	config Config
	layout *Layout
	stage  *Stage
	// By topic and partition: the first offset that the job had not read when it was first sampled, and the first
	// that has not been sampled.
	unread, unsampled map[string][]int64
}

// NewKeyCheck prepares the check of where a stage's keys lie. It only reads.
func (l *Layout) NewKeyCheck(stage *Stage, config Config) task.KeyCheck {
	sampler := &keySampler{config: config, layout: l, stage: stage, unread: map[string][]int64{}, unsampled: map[string][]int64{}}
	return task.NewKeyCheck(l.Job.Plan, l.Job.Naming(), stage.Spec, stage.Partitions, sampler.sample, config.Log)
}

func (s *keySampler) sample(ctx context.Context, input int, yield func(placement.Key) bool) error {
	topic := s.stage.Inputs[input]
	patient, cancel := context.WithTimeout(ctx, samplePatience)
	defer cancel()
	_, err := failure.RetryUntilFatal(patient, s.config.Trouble.Setbacks("cannot sample the keys of an input; retrying"), func() (none struct{}, err error) {
		// Added partitions move keys too, and have a remedy of their own.
		if err := s.layout.Job.checkCounts(patient, s.config.Group.Client, []*Stage{s.stage}); err != nil {
			return none, err
		}
		return none, s.readEnds(patient, topic, yield)
	})
	if err != nil && ctx.Err() == nil && !failure.IsFatal(err) {
		s.config.Trouble.Warn("going on with part of a sample of an input's keys", "topic", topic.Name, "error", err)
		return nil
	}
	return err
}

// stretch is the offsets of one partition that are to be sampled.
type stretch struct {
	partition int32
	fetch.Span
}

func (s *keySampler) readEnds(ctx context.Context, topic topics.Info, yield func(placement.Key) bool) error {
	admin := kadm.NewClient(s.config.Group.Client)
	starts, startsErr := admin.ListStartOffsets(ctx, topic.Name)
	ends, endsErr := admin.ListCommittedOffsets(ctx, topic.Name)
	if err := errors.Join(startsErr, endsErr); err != nil {
		return fmt.Errorf("listing the offsets of %s: %w", topic.Name, err)
	}
	if s.unread[topic.Name] == nil {
		if err := s.findUnread(ctx, topic, ends); err != nil {
			return err
		}
	}
	var stretches []stretch
	for p := range topic.Partitions {
		start, end := starts[topic.Name][p], ends[topic.Name][p]
		from := max(start.Offset, end.Offset-sampleOffsets, s.unsampled[topic.Name][p])
		if start.Err == nil && end.Err == nil && from < end.Offset {
			stretches = append(stretches, stretch{p, fetch.Span{Start: from, End: end.Offset}})
		}
	}
	switch err := s.read(ctx, topic, stretches, yield); {
	case errors.Is(err, errEnough):
		return nil
	case errors.Is(err, fetch.ErrTopicGone):
		return s.layout.topicReplaced(topic.Name)
	case err != nil:
		return err
	}
	return errors.Join(starts.Error(), ends.Error())
}

func (s *keySampler) findUnread(ctx context.Context, topic topics.Info, ends kadm.ListedOffsets) error {
	offsets, err := CommittedOffsets(ctx, s.config.Group, topic)
	if err != nil {
		return err
	}
	unread := make([]int64, topic.Partitions)
	for p := range topic.Partitions {
		if o, committed := offsets[p][topic.Name]; committed {
			unread[p] = o.Offset
		} else if s.config.SkipsHistory {
			unread[p] = ends[topic.Name][p].Offset
		}
	}
	s.unread[topic.Name], s.unsampled[topic.Name] = unread, make([]int64, topic.Partitions)
	return nil
}

// errEnough ends the scans when yield wants no more.
var errEnough = errors.New("the sample is large enough")

func (s *keySampler) read(ctx context.Context, topic topics.Info, stretches []stretch, yield func(placement.Key) bool) error {
	var mu sync.Mutex // guards yield and wanted
	wanted := true
	offer := func(key placement.Key) error {
		mu.Lock()
		defer mu.Unlock()
		wanted = wanted && yield(key)
		if !wanted {
			return errEnough
		}
		return nil
	}
	scanner := fetch.Scanner{Fetcher: s.config.Fetcher}
	scans, ctx := errgroup.WithContext(ctx)
	scans.SetLimit(sampleAtOnce)
	for _, part := range stretches {
		scans.Go(func() error {
			unread := s.unread[topic.Name][part.partition]
			err := scanner.Scan(ctx, topic.Partition(part.partition), part.Span, func(r *fetch.Record) (bool, error) {
				return true, offer(placement.Key{Bytes: r.Key, RawHeaders: r.RawHeaders, Partition: part.partition, Offset: r.Offset, Past: r.Offset < unread})
			})
			if err == nil {
				s.unsampled[topic.Name][part.partition] = part.End
			}
			return err
		})
	}
	return scans.Wait()
}
