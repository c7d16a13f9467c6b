package faults

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest/proxy"
	"github.com/lockstep-streams/lockstep/processor"
)

// lookupJob emits, in brackets, what a global table holds for each record's key.
func (s *scene) lookupJob(topic string) *processor.Job {
	job, out := processor.NewJob("lookup"), textTopic(s.output)
	table := processor.Global(job, textTopic(topic))
	processor.From(job, textTopic(s.input)).Handle(func(_ context.Context, tx *processor.Tx, r textRecord) error {
		value, _ := table.Get(tx, r.Key)
		out.Emit(tx, r.Key, "["+value+"]")
		return nil
	})
	return job
}

// looksUp asks for a key until the job gives this answer.
func (s *scene) looksUp(key, want string) {
	s.t.Helper()
	s.until(key+" is "+want, func() bool {
		s.send(s.input, key+" ?")
		s.drained()
		answers := s.Values(s.output)
		return len(answers) > 0 && answers[len(answers)-1] == want
	})
}

func TestGlobalTableIsLoadedFirstAndFollowsItsTopic(t *testing.T) {
	s := newScene(t, 1)
	topic := s.Topic("global", 2, "cleanup.policy=compact")
	s.send(topic, "a first", "d other")
	_, end := s.Begin(topic, kafkatest.Record("a", "committed late"))
	s.send(s.input, "a ?", "d ?")
	a := s.start(s.lookupJob(topic))
	a.waitsFor("global")
	end(true)
	s.expect("[committed late]", "[other]")

	_, end = s.Begin(topic, kafkatest.Record("a", "aborted"))
	end(false)
	s.send(topic, "a changed")
	s.looksUp("a", "[changed]")
	s.Produce(topic, &kgo.Record{Key: []byte("d")})
	s.looksUp("d", "[]")
	s.Grow(topic, 3)
	s.ProduceTo(topic, 2, kafkatest.Record("n", "in a new partition"))
	s.looksUp("n", "[in a new partition]")
	if slices.Contains(s.Values(s.output), "[aborted]") {
		t.Error("a lookup saw an aborted record")
	}
}

func TestGlobalTableThatMissedDeletedRecordsIsRebuilt(t *testing.T) {
	s := newScene(t, 1)
	topic := s.Topic("global", 1, "cleanup.policy=compact")
	s.send(topic, "a first")
	a := s.start(s.lookupJob(topic))
	s.looksUp("a", "[first]")
	a.stop()

	s.Produce(topic, &kgo.Record{Key: []byte("a")}, kafkatest.Record("b", "second"))
	s.cut(topic, 2)
	s.send(s.input, "a ?", "b ?")
	a.restart()
	s.expect("[first]", "[]", "[second]")
}

func TestGlobalTableThatEndsInAKeylessRecordIsKeptOverARestart(t *testing.T) {
	s := newScene(t, 1)
	topic := s.Topic("global", 1)
	s.Produce(topic, kafkatest.Record("a", "first"), &kgo.Record{Value: []byte("no key")})
	a := s.start(s.lookupJob(topic))
	s.looksUp("a", "[first]")
	a.stop()
	s.send(topic, "a second")
	a = a.restart()
	s.looksUp("a", "[second]")
	if a.logged("rebuilding") {
		t.Error("the copy was rebuilt")
	}
}

func TestGlobalTopicThatForgetsDeletesTooSoonIsRefused(t *testing.T) {
	s := newScene(t, 1)
	for _, retention := range []string{"0", "100"} {
		topic := s.Topic("global", 1, "cleanup.policy=compact", "delete.retention.ms="+retention)
		s.send(topic, "a first")
		s.start(s.lookupJob(topic)).refuses(topic, "delete.retention.ms="+retention, "kafka-configs")
	}
}

func TestGlobalTopicThatCannotBeReadWithinItsDeleteRetentionIsRefused(t *testing.T) {
	s := newScene(t, 1)
	topic := s.Topic("global", 1, "cleanup.policy=compact", "delete.retention.ms=1000")
	s.send(topic, "a first")
	a := s.prepare(s.lookupJob(topic))
	a.proxy.Inject(proxy.Rule{Key: kmsg.Fetch, Count: proxy.Always, Action: proxy.Rewrite(func(kmsg.Response) { time.Sleep(time.Second) })})
	a.run().refuses(topic, "takes longer than its delete.retention.ms", "kafka-configs")
}
