package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/oracle"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

const accounts = 12

// A scene is one job's topics and workers, and the judge of its output.
type scene struct {
	*kafkatest.Cluster
	t                             *testing.T
	job, input, output, changelog string
	ledger                        *oracle.Ledger
	watch                         *oracle.Watch // nil until the first payment
	workers                       []*worker
}

// newScene also makes the test parallel.
func newScene(t *testing.T, partitions int) *scene {
	t.Helper()
	t.Parallel()
	return newSceneAlone(t, partitions)
}

// newSceneAlone is for a test whose worker must keep a short session. Beside all the others, it could miss its heartbeats.
func newSceneAlone(t *testing.T, partitions int) *scene {
	t.Helper()
	s := &scene{Cluster: kafkatest.Start(t), t: t, ledger: oracle.NewLedger(oracle.Config{Accounts: accounts})}
	s.input, s.output, s.job = s.Topic("in", partitions), s.Topic("out", 1), s.Name("job")
	s.changelog = names.Changelog(s.job, "main")
	return s
}

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// eventually fails at once if the output is already wrong, or if a worker has stopped unasked.
func (s *scene) eventually(check func() error) {
	s.t.Helper()
	defer s.logStatusIfFailed()
	kafkatest.Eventually(s.t, kafkatest.Timeout, func() error {
		s.t.Helper()
		if s.watch != nil && s.watch.Report().Broken() {
			s.t.Fatal(s.watch.Report().Err())
		}
		for _, w := range s.workers {
			if !w.mayStop && w.stopped() {
				s.t.Fatalf("%s stopped: %v", w.name, w.err)
			}
		}
		return check()
	})
}

// logStatusIfFailed tells a worker that is stuck from one that is slow.
func (s *scene) logStatusIfFailed() {
	if !s.t.Failed() {
		return
	}
	for _, w := range s.workers {
		if !w.stopped() {
			s.t.Logf("the status of %s: %s", w.name, w.status())
		}
	}
}

func (s *scene) until(what string, holds func() bool) {
	s.t.Helper()
	s.eventually(func() error {
		if !holds() {
			return errors.New("still waiting until " + what)
		}
		return nil
	})
}

func (s *scene) judge() {
	s.t.Helper()
	if s.watch == nil {
		var err error
		s.watch, err = s.ledger.Watch(s.output, s.Options()...)
		s.must(err)
		s.t.Cleanup(s.watch.Close)
	}
}

// pay sends one payment to every account.
func (s *scene) pay() {
	s.t.Helper()
	s.judge()
	s.must(s.ledger.FeedEach(s.Context(), s.Client, s.input))
}

func (s *scene) payMany(count int64) {
	s.t.Helper()
	s.judge()
	s.must(s.ledger.Feed(s.Context(), s.Client, s.input, count, 0))
}

// keepPaying sends payments until the function that it returns is called.
func (s *scene) keepPaying() (stop func()) {
	s.judge()
	ctx, cancel := context.WithCancel(s.t.Context())
	fed := make(chan error, 1)
	go func() { fed <- s.ledger.Feed(ctx, s.Client, s.input, oracle.Forever, 100) }()
	return func() {
		s.t.Helper()
		cancel()
		s.must(kafkatest.Receive(s.t, "the feed to end", fed))
	}
}

// requireExactlyOnce waits until every payment has exactly its right output, and there is no other.
func (s *scene) requireExactlyOnce() {
	s.t.Helper()
	s.eventually(func() error { return s.watch.Report().Err() })
	s.must(s.watch.Await(s.Context(), kafkatest.Timeout))
}

func (s *scene) payAndRequireExactlyOnce() {
	s.t.Helper()
	s.pay()
	s.requireExactlyOnce()
}

// requireStateIsWhole has the workers that run show all their state, and then a new one show the changelog's.
func (s *scene) requireStateIsWhole() {
	s.t.Helper()
	s.payAndRequireExactlyOnce()
	for _, w := range s.workers {
		if !w.mayStop {
			w.stop()
		}
	}
	s.start(s.workers[0].job)
	s.payAndRequireExactlyOnce()
}

// send produces texts that read "KEY VALUE".
func (s *scene) send(topic string, texts ...string) {
	s.t.Helper()
	var records []*kgo.Record
	for _, text := range texts {
		key, value, _ := strings.Cut(text, " ")
		records = append(records, kafkatest.Record(key, value))
	}
	s.Produce(topic, records...)
}

// expect waits until the output's committed values are exactly these.
func (s *scene) expect(want ...string) {
	s.t.Helper()
	var got []string
	s.eventually(func() error {
		if got = s.Values(s.output); len(got) < len(want) {
			return fmt.Errorf("the output is %.80q, want %.80q", got, want)
		}
		return nil
	})
	if !slices.Equal(got, want) {
		s.t.Fatalf("the output is %.80q, want %.80q", got, want)
	}
}

func (s *scene) offsetAt(topic string, partition int32, place int64) int64 {
	s.t.Helper()
	offset, err := topics.Offset(s.Context(), s.Client, topic, partition, place)
	s.must(err)
	return offset
}

func (s *scene) end(topic string) int64 { return s.offsetAt(topic, 0, topics.HighWatermark) }

func (s *scene) info(topic string) topics.Info {
	s.t.Helper()
	found, err := topics.Describe(s.Context(), s.Client, topic)
	s.must(err)
	return found.Topics[topic]
}

// committed returns the group's offset in a partition, which is -1 if it has none.
func (s *scene) committed(topic string, partition int32) kadm.Offset {
	offsets, _ := s.Admin.FetchOffsets(s.Context(), s.job) // A group that does not exist has none.
	if o, ok := offsets.Lookup(topic, partition); ok {
		return o.Offset
	}
	return kadm.Offset{At: -1}
}

// drained waits until the group's offsets are at the input's ends.
func (s *scene) drained() {
	s.t.Helper()
	for p := range s.info(s.input).Partitions {
		end := s.offsetAt(s.input, p, topics.HighWatermark)
		s.until(fmt.Sprintf("the offset of partition %d is %d", p, end), func() bool { return s.committed(s.input, p).At == end })
	}
}

// setOffset commits the offset of the input's first partition, as a tool or another consumer would.
func (s *scene) setOffset(at int64, metadata string) {
	s.t.Helper()
	offsets := kadm.Offsets{}
	offsets.Add(kadm.Offset{Topic: s.input, At: at, LeaderEpoch: -1, Metadata: metadata})
	s.eventually(func() error { return s.Admin.CommitAllOffsets(s.Context(), s.job, offsets) })
}

func (s *scene) deleteGroup() {
	s.t.Helper()
	s.eventually(func() error {
		_, err := s.Admin.DeleteGroup(s.Context(), s.job)
		return err
	})
}

func (s *scene) isMember(w *worker) bool {
	groups, _ := s.Admin.DescribeGroups(s.Context(), s.job) // A group that does not exist has no members.
	return slices.ContainsFunc(groups[s.job].Members, func(m kadm.DescribedGroupMember) bool {
		return m.InstanceID != nil && *m.InstanceID == w.instance()
	})
}

// evict ends a worker's session.
func (s *scene) evict(w *worker) {
	s.t.Helper()
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.Members = s.job, []kmsg.LeaveGroupRequestMember{{InstanceID: new(w.instance())}}
	_, err := req.RequestWith(s.Context(), s.Client)
	s.must(err)
}

// configure changes a topic's settings, which read like "cleanup.policy=compact".
func (s *scene) configure(topic string, settings ...string) {
	s.t.Helper()
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		altered, err := s.Admin.AlterTopicConfigs(s.Context(), []kadm.AlterConfig{{Name: key, Value: &value}}, topic)
		s.must(err)
		s.must(altered[0].Err)
		s.until(topic+" has "+setting, func() bool { return s.info(topic).Settings[key] == value })
	}
}

// cut deletes the records of a topic's first partition that lie before an offset.
func (s *scene) cut(topic string, before int64) {
	s.t.Helper()
	if s.info(topic).Compacted() {
		s.configure(topic, "cleanup.policy=delete")
		defer s.configure(topic, "cleanup.policy=compact")
	}
	offsets := kadm.Offsets{}
	offsets.AddOffset(topic, 0, before, -1)
	s.eventually(func() error {
		deleted, err := s.Admin.DeleteRecords(s.Context(), offsets)
		return errors.Join(err, deleted.Error())
	})
}

func (s *scene) recreate(topic string, settings ...string) {
	s.t.Helper()
	partitions := s.info(topic).Partitions
	s.DeleteTopic(topic)
	s.CreateTopic(topic, int(partitions), settings...)
}
