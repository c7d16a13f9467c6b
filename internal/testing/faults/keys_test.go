package faults

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/partitioner"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/query"
)

const manyKeys = 1000

// writeKeys writes the keys k0, k1 and so on, each with itself as its value. Where there are tools, CRC-32 is left to kcat.
func (s *scene) writeKeys(topic string, rule partitioner.Rule) {
	s.t.Helper()
	var lines strings.Builder
	partitions := make([][]*kgo.Record, s.info(topic).Partitions)
	for i := range manyKeys {
		key := fmt.Sprint("k", i)
		p := rule.Partition([]byte(key), int32(len(partitions)))
		if rule == partitioner.Own {
			p = int32(i % len(partitions))
		}
		partitions[p] = append(partitions[p], kafkatest.Record(key, key))
		fmt.Fprintf(&lines, "%s:%[1]s\n", key)
	}
	if rule == partitioner.CRC32 && os.Getenv("LOCKSTEP_TEST_TOOLS") == "1" {
		kcat := exec.CommandContext(s.Context(), "kcat", "-b", s.Addr(), "-P", "-K:", "-t", topic)
		kcat.Stdin = strings.NewReader(lines.String())
		s.must(kcat.Run())
		return
	}
	for p, records := range partitions {
		s.ProduceTo(topic, int32(p), records...)
	}
}

// pairing describes a job that joins the scene's input with a table, and emits "found" or "missed" for each record.
type pairing struct {
	table   string
	rekeyed bool // the input goes through the re-key "again"
	rule    processor.Partitioner
}

func (s *scene) pairingJob(p pairing) *processor.Job {
	job := processor.NewJob("pairing")
	table := processor.AsLookup(processor.From(job, textTopic(p.table)), "table")
	var records *processor.Stream[string, string]
	if p.rekeyed {
		records = processor.From(job.Stage("first"), textTopic(s.input))
		records = processor.RekeyInto(job, records, "again", codec.String, codec.String, func(r textRecord) string { return r.Value }).PartitionedBy(p.rule)
	} else {
		records = processor.From(job, textTopic(s.input))
	}
	processor.Map(processor.Join(records, table, processor.Left), func(_ context.Context, _ *processor.Tx, r processor.Record[string, processor.Pair[string, string]]) (string, error) {
		return map[bool]string{true: "found", false: "missed"}[r.Value.HasRight], nil
	}).To(textTopic(s.output))
	return job
}

func (s *scene) expectAllFound() {
	s.t.Helper()
	s.expect(strings.Fields(strings.Repeat("found ", manyKeys))...)
}

func TestTopicsThatAreNotPartitionedAlikeStopTheJobBeforeAnyResult(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		input   partitioner.Rule
		rekeyed bool
		want    string
	}{
		"beside a topic":  {partitioner.Murmur2, false, "give all producers one partitioner"},
		"beside a re-key": {partitioner.CRC32, true, "PartitionedBy(processor.CRC32) on the re-key"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 6)
			table := s.Topic("table", 6)
			s.writeKeys(table, partitioner.CRC32)
			s.writeKeys(s.input, c.input)
			s.start(s.pairingJob(pairing{table: table, rekeyed: c.rekeyed})).refuses(table+" is partitioned by CRC-32 (librdkafka, kcat)", "murmur2", c.want)
			s.expect()
		})
	}
}

func TestTopicsThatShareAnyPartitionerAreJoined(t *testing.T) {
	t.Parallel()
	for _, rule := range []partitioner.Rule{partitioner.CRC32, partitioner.Own} {
		t.Run(string(rule), func(t *testing.T) {
			s := newScene(t, 6)
			table := s.Topic("table", 6)
			s.start(s.pairingJob(pairing{table: table})).awaitTasks(6, "running")
			s.writeKeys(table, rule)
			s.writeKeys(s.input, rule)
			s.expectAllFound()
		})
	}
}

func TestOneKeyInTwoPartitionsStopsARunningJoin(t *testing.T) {
	s := newScene(t, 6)
	table := s.Topic("table", 6)
	a := s.start(s.pairingJob(pairing{table: table}))
	s.ProduceTo(table, 1, kafkatest.Record("k", "row"))
	s.until("the row is stored", func() bool { return s.committed(table, 1).At == 1 })
	s.ProduceTo(s.input, 4, kafkatest.Record("k", "event"))
	a.refuses(table, s.input, "never meet")
	s.expect()
}

func TestARekeyMayNameItsPartitionerAndNotChangeIt(t *testing.T) {
	s := newScene(t, 6)
	table := s.Topic("table", 6)
	s.writeKeys(table, partitioner.CRC32)
	s.writeKeys(s.input, partitioner.CRC32)
	a := s.start(s.pairingJob(pairing{table, true, processor.CRC32}))
	s.expectAllFound()
	a.stop()
	s.start(s.pairingJob(pairing{table, true, processor.FNV1a})).refuses(`re-key "again"`, "by CRC-32", "by FNV-1a")
}

func TestAnOutputFollowsItsTopicsPartitioner(t *testing.T) {
	s := newScene(t, 6)
	output := s.Topic("copy", 6)
	s.writeKeys(s.input, partitioner.CRC32)
	job := processor.NewJob("copy")
	processor.From(job, textTopic(s.input)).To(textTopic(output).PartitionedBy(processor.CRC32))
	s.start(job)
	s.drained()
	places := map[string]int32{}
	for _, r := range s.Read(s.input) {
		places[string(r.Key)] = r.Partition
	}
	for _, r := range s.Read(output) {
		if places[string(r.Key)] == r.Partition {
			delete(places, string(r.Key))
		}
	}
	if len(places) > 0 {
		t.Errorf("%d keys are not in the partition that they came from", len(places))
	}
}

func TestASecondClientStopsAJobWithStateByKey(t *testing.T) {
	s := newScene(t, 6)
	job := processor.NewJob("latest")
	s.keepLatest(job, textTopic(s.input))
	s.writeKeys(s.input, partitioner.Murmur2)
	a := s.start(job)
	s.drained()
	s.writeKeys(s.input, partitioner.CRC32)
	a.refuses(s.input, "two clients", "CRC-32")
	if n := len(s.Values(s.output)); n != manyKeys {
		t.Errorf("%d keys were taken for new, want %d", n, manyKeys)
	}
}

// keepLatest stores each key's value in the exposed table "latest", and emits the keys that are new to it.
func (s *scene) keepLatest(job *processor.Job, input *processor.Topic[string, string]) {
	latest := processor.NewTable(job, "latest", codec.String, codec.String).Expose()
	processor.From(job, input).Handle(func(_ context.Context, tx *processor.Tx, r textRecord) error {
		if _, known := latest.Get(tx, r.Key); !known {
			textTopic(s.output).Emit(tx, r.Key, r.Key)
		}
		latest.Put(tx, r.Key, r.Value)
		return nil
	})
}

func TestAQueryFindsItsKeyUnderAnyPartitioner(t *testing.T) {
	t.Parallel()
	for name, declared := range map[string]processor.Partitioner{"unnamed": "", "named": processor.CRC32} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 6)
			job := processor.NewJob("latest")
			s.keepLatest(job, textTopic(s.input).PartitionedBy(declared))
			s.writeKeys(s.input, partitioner.CRC32)
			address := s.start(job).awaitLog(`http(?:://|=)(127\.0\.0\.1:\d+)\D`)[1]
			s.drained()
			table := query.NewTable(query.Config{Workers: []string{address}, Patience: kafkatest.Timeout}, "latest", codec.String, codec.String)
			for i := manyKeys - 20; i <= manyKeys; i++ {
				if _, found, err := table.Get(s.Context(), fmt.Sprint("k", i)); found != (i < manyKeys) || err != nil {
					t.Errorf("key %d: found is %t, %v", i, found, err)
				}
			}
		})
	}
}

func TestNothingCommitsOncePartitionsWereAddedUnderState(t *testing.T) {
	s := newScene(t, 2)
	job := processor.NewJob("latest")
	s.keepLatest(job, textTopic(s.input).PartitionedBy(processor.OwnRule))
	s.ProduceTo(s.input, 0, kafkatest.Record("k", "first"))
	a := s.start(job)
	s.expect("k")
	s.Grow(s.input, 3)
	s.ProduceTo(s.input, 1, kafkatest.Record("k", "second"))
	a.refuses(s.input, "has 3 partitions", "keeps state for 2")
	s.expect("k")
}

func TestInAGlobalTableTheLaterRecordWinsAcrossPartitions(t *testing.T) {
	s := newScene(t, 1)
	topic, at := s.Topic("global", 2), time.Now().Add(-time.Minute)
	write := func(partition int32, key string, value []byte) {
		at = at.Add(time.Millisecond)
		s.ProduceTo(topic, partition, &kgo.Record{Key: []byte(key), Value: value, Timestamp: at})
	}
	// Each key has one home, and the later record lies there for only one of each two.
	for p, keys := range [][2]string{{"a", "gone-a"}, {"b", "gone-b"}} {
		for _, key := range keys {
			write(int32(p), key, []byte("old"))
		}
		write(int32(1-p), keys[0], []byte("new"))
		write(int32(1-p), keys[1], nil)
	}
	s.send(s.input, "a ?", "b ?", "gone-a ?", "gone-b ?")
	a := s.start(s.lookupJob(topic))
	s.expect("[new]", "[new]", "[]", "[]")

	for p := range int32(2) {
		write(p, "c", fmt.Append(nil, "in ", p))
		s.looksUp("c", fmt.Sprintf("[in %d]", p))
	}
	write(0, "c", nil)
	s.looksUp("c", "[]")
	a.stop()
	a = a.restart()
	s.looksUp("a", "[new]")
	s.looksUp("c", "[]")
	if a.logged("rebuilding") {
		t.Error("the copy was rebuilt")
	}
}

type shop struct {
	Name string `json:"name"`
	City string `json:"city"`
}

func TestKeysAreComparedByValueAndPassedOnAsTheyWereSpelled(t *testing.T) {
	s := newScene(t, 1)
	shops := func(name string) *processor.Topic[shop, string] {
		return processor.NewTopic(name, codec.JSON[shop](), codec.String)
	}
	topic, output := s.Topic("global", 3), s.Topic("pairs", 6)
	spellings := []string{`{"name":"B&B","city":"é"}`, `{"city": "\u00e9", "name": "B&B"}`, `{ "name":"B\u0026B", "city":"é" }`}
	s.Produce(topic, kafkatest.Record(spellings[0], "row"))
	want := map[string]int32{}
	for _, key := range spellings {
		s.Produce(s.input, kafkatest.Record(key, "event"))
		want[key] = partitioner.Murmur2.Partition([]byte(key), 6)
	}
	job := processor.NewJob("shops")
	pairs := processor.Join(processor.From(job, shops(s.input)), processor.Global(job, shops(topic)), processor.Inner)
	processor.Map(pairs, func(_ context.Context, _ *processor.Tx, r processor.Record[shop, processor.Pair[string, string]]) (string, error) {
		return r.Value.Right, nil
	}).To(shops(output))
	s.start(job)
	s.drained()
	got := map[string]int32{}
	for _, r := range s.Read(output) {
		got[string(r.Key)] = r.Partition
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got the keys %v, want %v", got, want)
	}
}

func TestAGlobalTableIsLoadedAgainWhenItsKeyTypeChanges(t *testing.T) {
	s := newScene(t, 1)
	topic := s.Topic("global", 1)
	// The last key reads alike in both releases, so it cannot show that the copy is of no use.
	s.Produce(topic, kafkatest.Record(`{"name":"a","city":"b"}`, "row"), kafkatest.Record("no JSON", ""))
	type name struct {
		Name string `json:"name"`
	}
	s.send(s.input, "? ?")
	a := s.start(findJob(s, topic, name{"a"}))
	s.expect("row")
	a.stop()
	s.send(s.input, "? ?")
	a.successor(findJob(s, topic, shop{"a", "b"})).run()
	s.expect("row", "row")
}

// findJob answers each record with what a global table holds for one key.
func findJob[K any](s *scene, topic string, key K) *processor.Job {
	job := processor.NewJob("find")
	table := processor.Global(job, processor.NewTopic(topic, codec.JSON[K](), codec.String))
	processor.From(job, textTopic(s.input)).Handle(func(_ context.Context, tx *processor.Tx, _ textRecord) error {
		value, _ := table.Get(tx, key)
		textTopic(s.output).Emit(tx, "", value)
		return nil
	})
	return job
}
