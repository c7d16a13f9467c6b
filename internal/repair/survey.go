package repair

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/state"
)

// parallel is how many partitions are asked about at once.
const parallel = 32

// survey is what a job has stored in Kafka.
type survey struct {
	naming  graph.Naming
	topics  map[string]topics.Info // all of the cluster's, without settings
	stages  []*stage               // by name
	readers map[string]*stage      // of each topic that a commit record names
	offsets kadm.OffsetResponses
	unsure  []string // changelogs without a commit that may be another job's or program's
}

type stage struct {
	name      string
	changelog topics.Info
	tasks     []taskLog // by partition
}

// taskLog is what one changelog partition says of its task.
type taskLog struct {
	head changelog.Head
	changelog.Tail
}

// inputs lists the topics that the stage's commit records name.
func (s *stage) inputs() []string {
	var all []string
	for _, t := range s.tasks {
		for _, in := range t.Last.Inputs {
			all = append(all, in.Topic)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (s *stage) foreign() bool {
	return slices.ContainsFunc(s.tasks, func(t taskLog) bool { return t.Foreign })
}

func (s *survey) stage(name string) *stage {
	if i := slices.IndexFunc(s.stages, func(st *stage) bool { return st.name == name }); i >= 0 {
		return s.stages[i]
	}
	return nil
}

// inputs lists every topic that a commit record or one of the group's offsets names.
func (s *survey) inputs() []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(s.offsets)), maps.Keys(s.readers))
	slices.Sort(all)
	return slices.Compact(all)
}

// survey reads the job's stages and offsets. Only with awaitOpen, and while no worker can commit, do the two agree.
func (j *Job) survey(ctx context.Context, open onOpen) (*survey, error) {
	generation, err := j.generation(ctx)
	if err != nil {
		return nil, err
	}
	s := &survey{naming: graph.Naming{Job: j.name, Generation: generation}, readers: map[string]*stage{}}
	if err := j.listTopics(ctx, s); err != nil {
		return nil, err
	}
	var nameless []*stage
	for _, topic := range slices.Sorted(maps.Keys(s.topics)) {
		name, candidate := j.between(topic, "-changelog")
		if !candidate || topic != s.naming.Changelog(name) {
			continue
		}
		st := &stage{name: name, changelog: s.topics[topic]}
		switch owner, err := j.readStage(ctx, st, open); {
		case err != nil:
			return nil, err
		case owner == name:
			s.stages = append(s.stages, st)
			for _, input := range st.inputs() {
				s.readers[input] = st
			}
		case owner == "" && st.foreign():
			s.unsure = append(s.unsure, topic)
		case owner == "":
			nameless = append(nameless, st)
		}
	}
	if err := j.fetchOffsets(ctx, s, open); err != nil {
		return nil, err
	}
	return s, j.adopt(ctx, s, nameless)
}

func (j *Job) listTopics(ctx context.Context, s *survey) error {
	// kadm would answer from the client's cache.
	resp, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, j.client)
	if err != nil {
		return fmt.Errorf("listing topics: %w", err)
	}
	s.topics = map[string]topics.Info{}
	for _, t := range resp.Topics {
		if t.Topic != nil && len(t.Partitions) > 0 {
			s.topics[*t.Topic] = topics.InfoOf(t)
		}
	}
	return nil
}

func (j *Job) fetchOffsets(ctx context.Context, s *survey, open onOpen) (err error) {
	if open == awaitOpen {
		ctx = kadm.RequireStable(ctx)
	}
	s.offsets, err = failure.RetryBriefly(ctx, patience, func() (kadm.OffsetResponses, error) {
		offsets, err := j.admin.FetchOffsets(ctx, j.name)
		if err == nil {
			err = offsets.Error()
		}
		return offsets, err
	})
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return fmt.Errorf("reading the offsets of group %s: %w", j.name, err)
	}
	s.offsets.DeleteFunc(func(o kadm.OffsetResponse) bool {
		_, generation := names.Split(j.name, o.Topic)
		return o.At < 0 || j.internal(o.Topic) && generation < s.naming.Generation.Number
	})
	return nil
}

// readStage fills in a stage's tasks, and returns the stage that their commit records name. The name of a topic does
// not say whose it is: a-b-main-changelog may serve stage main of job a-b, or stage b-main of job a.
func (j *Job) readStage(ctx context.Context, st *stage, open onOpen) (owner string, err error) {
	st.tasks = make([]taskLog, st.changelog.Partitions)
	read := func(open onOpen) error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallel)
		for p := range st.changelog.Partitions {
			group.Go(func() (err error) {
				st.tasks[p], err = j.readTask(ctx, st.changelog.Partition(p), open)
				return err
			})
		}
		err := group.Wait()
		if i := slices.IndexFunc(st.tasks, func(t taskLog) bool { return t.Last.Number > 0 }); i >= 0 {
			owner = st.tasks[i].Last.Stage
		}
		return err
	}
	// Another job's open transactions are not worth waiting for.
	if err = read(stopAtOpen); err == nil && open == awaitOpen && (owner == st.name || owner == "" && !st.foreign()) {
		err = read(awaitOpen)
	}
	return owner, err
}

func (j *Job) readTask(ctx context.Context, p fetch.Partition, open onOpen) (t taskLog, err error) {
	whole, err := j.spanOf(ctx, p)
	if err != nil {
		return t, err
	}
	t.head, t.Tail, err = changelog.ReadEnds(ctx, j.scanner(open).Scan, p, whole)
	if errors.Is(err, state.ErrFormat) {
		err = fmt.Errorf("%w: use the lockstep command of the release that wrote it", err)
	}
	return t, err
}

// adopt decides whose the changelogs without a commit record are. Such a one holds no state, but it may belong to
// another job that is just starting.
func (j *Job) adopt(ctx context.Context, s *survey, nameless []*stage) error {
	for _, st := range nameless {
		_, rekeyed := s.offsets[s.naming.Generation.Number.Of(names.Repartition(j.name, st.name))]
		if st.name != graph.MainStage && !rekeyed {
			if contested, err := j.contested(ctx, st); err != nil {
				return err
			} else if contested {
				s.unsure = append(s.unsure, st.changelog.Name)
				continue
			}
		}
		s.stages = append(s.stages, st)
	}
	slices.SortFunc(s.stages, func(a, b *stage) int { return strings.Compare(a.name, b.name) })
	return nil
}

// contested reports whether another group's name fits a changelog's, or the name reads as another job's main stage.
func (j *Job) contested(ctx context.Context, st *stage) (bool, error) {
	if strings.HasSuffix(st.name, "-"+graph.MainStage) {
		return true, nil
	}
	groups, err := j.admin.ListGroups(ctx)
	if err != nil {
		return false, fmt.Errorf("listing groups: %w", err)
	}
	return slices.ContainsFunc(groups.Groups(), func(group string) bool {
		return group != j.name && strings.HasPrefix(j.name+"-"+st.name, group+"-")
	}), nil
}

// checkKnown refuses a name under which no job has stored anything, such as that of an ordinary consumer group.
func (j *Job) checkKnown(s *survey) error {
	if len(s.stages) > 0 || slices.ContainsFunc(s.offsets.Sorted(), func(o kadm.OffsetResponse) bool {
		number, err := changelog.ParseOffsetMetadata(o.Metadata)
		return number > 0 || err != nil || o.Metadata == startMetadata
	}) {
		return nil
	}
	return fmt.Errorf("there is no job %s: it has no changelog, and no offsets that Lockstep committed (see `lockstep groups list`)", j.name)
}
