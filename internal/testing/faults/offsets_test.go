package faults

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest/proxy"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/processor"
)

func TestVanishedOffsetsComeBackFromTheChangelog(t *testing.T) {
	t.Parallel()
	for name, latest := range map[string]bool{"start earliest": false, "start latest": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 2)
			s.ranBefore(s.ledgerJob())
			s.deleteGroup()
			a := s.prepare(s.ledgerJob())
			a.config.StartLatest = latest
			if latest {
				s.pay()
			}
			a.run()
			s.drained()
			s.requireStateIsWhole()
		})
	}
}

func TestOffsetsOfAnEarlierCommitAreBroughtUpToDate(t *testing.T) {
	s := newScene(t, 1)
	s.ranBefore(s.ledgerJob())
	s.drained()
	earlier := s.committed(s.input, 0)
	s.ranBefore(s.ledgerJob())
	s.drained()
	s.setOffset(earlier.At, earlier.Metadata)
	s.start(s.ledgerJob())
	s.drained()
	s.requireStateIsWhole()
}

func TestNewJobStartsWhereItIsTold(t *testing.T) {
	t.Parallel()
	noon := time.Now().Add(-time.Hour).Truncate(time.Second)
	for name, c := range map[string]struct {
		latest bool
		at     time.Time
		offset int64 // that the group has already
		want   []string
	}{
		"earliest":             {want: []string{"a", "b", "c", "new"}},
		"latest":               {latest: true, want: []string{"new"}},
		"a time":               {at: noon, want: []string{"b", "c", "new"}},
		"a time after the end": {at: noon.Add(time.Minute), want: []string{"new"}},
		"the group's offset":   {offset: 2, want: []string{"c", "new"}},
		"that, and not latest": {offset: 2, latest: true, want: []string{"c", "new"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 1)
			for i, value := range []string{"a", "b", "c"} {
				s.Produce(s.input, &kgo.Record{Value: []byte(value), Timestamp: noon.Add(time.Duration(i-1) * time.Second)})
			}
			if c.offset > 0 {
				s.setOffset(c.offset, "another consumer's")
			}
			a := s.prepare(s.copyJob())
			a.config.StartLatest, a.config.StartAt = c.latest, c.at
			a.run()
			s.drained()
			a.stop()

			// The start was committed, so the policy is not applied again.
			s.send(s.input, "k new")
			b := a.successor(a.job)
			b.config.StartLatest = true
			b.run()
			s.expect(c.want...)
		})
	}
}

func TestStageWithoutTablesReadsNewPartitionsFromTheirStart(t *testing.T) {
	s := newScene(t, 1)
	a := s.prepare(s.copyJob())
	a.config.StartLatest = true
	a.run()
	s.drained()
	s.Grow(s.input, 2)
	s.ProduceTo(s.input, 1, kafkatest.Record("k", "new partition"))
	s.expect("new partition")
	s.ProduceTo(s.input, 0, kafkatest.Record("k", "old partition"))
	s.expect("new partition", "old partition")
}

func TestInputThatAReleaseAddsIsReadFromItsStart(t *testing.T) {
	s := newScene(t, 1)
	a := s.prepare(s.copyJob())
	a.config.StartLatest = true
	a.run()
	s.drained()
	a.stop()

	added := s.Topic("added", 1)
	s.send(added, "k waiting")
	job := s.copyJob()
	processor.From(job, textTopic(added)).To(textTopic(s.output))
	b := a.successor(job)
	b.config.StartLatest = true
	b.run()
	s.expect("waiting")
}

func (s *scene) rekeyedLedger() (job *processor.Job, repartition string) {
	return ledger{input: s.input, output: s.output, rekeyed: true}.build(), names.Repartition(s.job, "again")
}

func TestOnlyCommittedRecordsArePurged(t *testing.T) {
	s := newScene(t, 1)
	job, repartition := s.rekeyedLedger()
	a := s.start(job)
	s.payAndRequireExactlyOnce()
	if got := s.info(repartition).Settings; got["cleanup.policy"] != "delete" || got["retention.ms"] != "-1" {
		t.Errorf("%s has cleanup.policy=%s and retention.ms=%s", repartition, got["cleanup.policy"], got["retention.ms"])
	}

	// The second stage handles further records, and its commit fails. A worker purges when it stops.
	confirmed := s.end(repartition)
	a.inject(proxy.Rule{Key: kmsg.TxnOffsetCommit, Count: proxy.Always, Action: proxy.Fail(kerr.InvalidTxnState), Match: func(req kmsg.Request) bool {
		for _, topic := range req.(*kmsg.TxnOffsetCommitRequest).Topics {
			if topic.Topic == repartition && topic.Partitions[0].Offset > confirmed+1 {
				return true
			}
		}
		return false
	}})
	s.pay()
	s.until("a commit has failed", func() bool { return a.failedCommits() > 0 })
	a.stop()
	if start, at := s.offsetAt(repartition, 0, topics.LogStart), s.committed(repartition, 0).At; start > at {
		t.Errorf("%s starts at %d, and offset %d is committed", repartition, start, at)
	}
	a.restart()
	s.requireStateIsWhole()
	s.until("something was purged", func() bool { return s.offsetAt(repartition, 0, topics.LogStart) > 0 })
}

// What the zombie has yet to read was not lost: its successor has handled it.
func TestZombieThatFindsItsInputPurgedDoesNotExit(t *testing.T) {
	s := newScene(t, 1)
	job, repartition := s.rekeyedLedger()
	a := s.start(job)
	s.payAndRequireExactlyOnce()
	_, hear := a.deafen()
	fetches := a.hold(kmsg.Fetch)
	s.struck(fetches)
	s.evict(a)
	s.ranBefore(job)
	s.cut(repartition, s.committed(repartition, 0).At) // A stopping worker gives its own purge little time.

	fetches.Release()
	a.awaitLog("(?s)no longer holds a task's offset.*msg=running.*task=again/0")
	hear()
	s.requireStateIsWhole()
}
