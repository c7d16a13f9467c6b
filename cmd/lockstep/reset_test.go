package main

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest/proxy"
	"github.com/lockstep-streams/lockstep/processor"
)

func TestResetMovesInputsAndKeepsState(t *testing.T) {
	p := newPatient(t, 2)
	noon := time.Now().Add(-time.Hour).Truncate(time.Second)
	p.ProduceTo(p.input, 0, &kgo.Record{Key: []byte("key0"), Value: []byte("a"), Timestamp: noon.Add(-time.Minute)},
		&kgo.Record{Key: []byte("key0"), Value: []byte("b"), Timestamp: noon})
	p.ProduceTo(p.input, 1, &kgo.Record{Key: []byte("key1"), Value: []byte("x"), Timestamp: noon.Add(-time.Minute)})
	p.expect("a:1", "b:2", "x:1")

	p.lockstep("reset", p.name, "--to", "start").printed(t, p.input+` +0 +2 +0 +goes back 2`, "count twice", "Add --execute")
	p.expect()
	p.reset("--to", "start").printed(t, "Done")
	p.reset("--to", "start").printed(t, "nothing to change")
	p.expect("a:3", "b:4", "x:2")

	p.reset("--to", noon.Format(time.RFC3339)).succeeded(t)
	p.expect("b:5")

	p.feed(p.input, 0, "skipped")
	p.reset("--to", "end").printed(t, "skips 1", "never processed", "offsets stay: 1")
	p.reset("--to", "1=0").succeeded(t)
	p.feed(p.input, 0, "c")
	p.stateDir = t.TempDir() // The changelog alone must agree.
	p.expect("c:6", "x:3")
}

func TestResetPutsBackOffsetsThatWereMovedByHand(t *testing.T) {
	p := newPatient(t, 1)
	p.feed(p.input, 0, "a", "b")
	p.expect("a:1", "b:2")
	commitForGroup(t, p.Cluster, p.name, p.input, 0)
	p.feed(p.input, 0, "c")
	p.reset("--accept-gap").printed(t, "nothing to change")
	p.remedy("was moved to 0")
	p.expect("c:3")
}

func TestResetAcceptsAGapAndNothingElse(t *testing.T) {
	p := newPatient(t, 2)
	second := p.Topic("second", 2)
	p.inputs = append(p.inputs, second)
	p.feed(p.input, 0, "a")
	p.expect("a:1")
	p.feed(p.input, 0, "lost", "b")
	p.feed(second, 1, "lost", "lost")
	p.feed(p.input, 1, "x")
	p.cut(p.input, 0, 2)
	p.cut(second, 1, 2)
	p.remedy("were deleted before the job had read them")
	p.expect("b:2", "x:1")
}

func TestResetAcceptsALogThatHasLostItsTail(t *testing.T) {
	p := newPatient(t, 1)
	p.feed(p.input, 0, "a")
	commitForGroup(t, p.Cluster, p.name, p.input, 5) // The job's first commit takes this over.
	p.remedy("it now ends at 1")
	p.feed(p.input, 0, "b")
	p.expect("b:1")
}

func TestResetTakesUpARecreatedInput(t *testing.T) {
	p := newPatient(t, 2)
	second := p.Topic("second", 2)
	p.inputs = append(p.inputs, second)
	p.feed(p.input, 0, "a")
	p.feed(second, 1, "x")
	p.expect("a:1", "x:1")
	p.DeleteTopic(p.input)
	p.reset("--input", p.input, "--to", "start").failedWith(t, "does not exist")
	p.lockstep(append(p.refusal("create it"), "--partitions", "2")...).succeeded(t)
	p.feed(p.input, 0, "b", "c")
	p.reset("--to", "committed").failedWith(t, "was re-created")
	p.remedy("deleted or re-created")
	p.expect("b:2", "c:3")
}

func TestDroppingStateFollowsANewPartitionCount(t *testing.T) {
	p := newPatient(t, 1)
	changelog := names.Changelog(p.name, "main")
	p.feed(p.input, 0, "a", "b")
	p.expect("a:1", "b:2")
	p.configure(changelog, "segment.ms", "777777")
	if _, err := p.Admin.UpdatePartitions(p.Context(), 3, p.input); err != nil {
		t.Fatal(err)
	}
	kafkatest.Eventually(t, kafkatest.Timeout, func() error {
		if n := p.describe(p.input).Partitions; n != 3 {
			return fmt.Errorf("%d partitions", n)
		}
		return nil
	})
	p.feed(p.input, 2, "x")
	p.reset("--to", "start").failedWith(t, "state cannot be kept")
	p.lockstep("reset", p.name, "--to", "start", "--drop-state").printed(t, "WARNING: "+p.input+" grew from 1 to 3")
	p.remedy("keeps state for 1")
	if now := p.describe(changelog); now.Partitions != 3 || now.Settings["segment.ms"] != "777777" || !now.Compacted() {
		t.Errorf("the changelog is now %+v", now)
	}
	p.expect("a:1", "b:2", "x:1")
}

func TestDroppingStateMendsALostChangelog(t *testing.T) {
	for name, lose := range map[string]func(p *patient, changelog string){
		"is missing": func(p *patient, changelog string) { p.DeleteTopic(changelog) },
		"ends at commit 0": func(p *patient, changelog string) {
			p.DeleteTopic(changelog)
			p.CreateTopic(changelog, 1, "cleanup.policy=compact")
		},
		"was cut": func(p *patient, changelog string) {
			p.configure(changelog, "cleanup.policy", "delete")
			p.cut(changelog, 0, 1)
			p.configure(changelog, "cleanup.policy", "compact")
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPatient(t, 1)
			p.feed(p.input, 0, "a", "b")
			p.expect("a:1", "b:2")
			lose(p, names.Changelog(p.name, "main"))
			p.reset("--to", "end").failedWith(t, "state cannot be kept")
			p.remedy(name)
			p.expect("a:1", "b:2")
		})
	}
}

func TestAnInterruptedDropStopsTheJobUntilItIsRunAgain(t *testing.T) {
	p := newPatient(t, 2)
	p.rekey = true
	p.feed(p.input, 0, "a", "b")
	p.expect("a:1", "b:2")
	// Without the group's offsets, only the commit records know the inputs.
	if _, err := p.Admin.DeleteGroup(p.Context(), p.name); err != nil {
		t.Fatal(err)
	}
	link := p.Proxy()
	inEarnest := func(r kmsg.Request) bool { return !r.(*kmsg.CreateTopicsRequest).ValidateOnly }
	link.Inject(proxy.Rule{Key: kmsg.CreateTopics, Match: inEarnest, Skip: 1, Count: proxy.Always, Action: proxy.Fail(kerr.PolicyViolation)})
	invoke(p.Context(), nil, "reset", p.name, "--to", "committed", "--drop-state", "--execute", "--brokers", link.Addr()).failedWith(t, "run again")
	p.refusal("changelog")
	p.reset("--to", "start").failedWith(t, "was interrupted")

	p.reset("--to", "committed", "--drop-state").succeeded(t)
	p.feed(p.input, 0, "c")
	p.expect("c:1")
}

func TestDroppingStateDiscardsWhatWaitsBetweenStages(t *testing.T) {
	p := newPatient(t, 1)
	p.rekey = true
	p.feed(p.input, 0, "a", "b")
	p.expect("a:1", "b:2")
	between := names.Repartition(p.name, "late")
	p.ProduceTo(between, 0, kafkatest.Record("key0", "\x01\x00\x00waiting"))
	p.reset("--to", "start", "--drop-state").printed(t, between+` +0 +\d+ +\d+ +skips`)
	p.reset("--to", "0=1").succeeded(t) // Before the first commit, too.
	p.expect("b:1")
}

func TestResetKeepsEventTime(t *testing.T) {
	p := newPatient(t, 1)
	var watermarks []time.Time
	p.observe = func(_ *processor.Job, s *processor.Stream[string, string]) {
		processor.Distinct(s, "first", time.Hour, nil)
		s.Handle(func(_ context.Context, tx *processor.Tx, _ processor.Record[string, string]) error {
			watermarks = append(watermarks, tx.Watermark())
			return nil
		})
	}
	last := time.Now().Truncate(time.Second)
	p.ProduceTo(p.input, 0, &kgo.Record{Key: []byte("k"), Value: []byte("a"), Timestamp: last.Add(-time.Minute)}, &kgo.Record{Key: []byte("k"), Value: []byte("b"), Timestamp: last})
	p.expect("a:1", "b:2")
	p.reset("--to", "start").printed(t, "never goes back")
	watermarks = nil
	p.expect("a:3", "b:4")
	if !watermarks[0].Equal(last) {
		t.Errorf("the replay began at event time %v, want %v", watermarks[0], last)
	}
}

func TestResetLeavesJobsWithSimilarNamesAlone(t *testing.T) {
	short := newPatient(t, 1)
	long := patientOn(t, short.Cluster, short.name+"-eu", 1)
	long.rekey = true
	for _, p := range []*patient{short, long} {
		p.feed(p.input, 0, "a")
		p.expect("a:1")
	}
	starting := names.Changelog(short.name+"-us", "main")
	short.CreateTopic(starting, 1)
	before := short.describe(starting).ID
	streams := short.name + "-store-changelog" // as Kafka Streams would name one
	short.CreateTopic(streams, 2)
	short.feed(streams, 1, "kept")
	short.reset("--to", "start", "--drop-state").printed(t, "Left alone.*"+starting)
	short.expect("a:1")
	long.feed(long.input, 0, "b")
	long.expect("b:2")
	if short.describe(starting).ID != before {
		t.Error("another job's empty changelog was deleted")
	}
	if len(short.Read(streams)) != 1 {
		t.Error("another program's changelog was deleted")
	}
}

func TestResetAndWorkersKeepEachOtherOut(t *testing.T) {
	p := newPatient(t, 1)
	p.feed(p.input, 0, "a")
	p.expect("a:1")

	// The worker joins after the reset has looked, and before it joins.
	link := p.Proxy()
	joining := link.Inject(proxy.Rule{Key: kmsg.JoinGroup, Action: proxy.HoldRequest()})
	result := make(chan invocation, 1)
	resetThroughLink := func() {
		result <- invoke(t.Context(), nil, "reset", p.name, "--to", "start", "--execute", "--brokers", link.Addr())
	}
	go resetThroughLink()
	kafkatest.Receive(t, "the reset's join", joining.Struck())
	stop := p.start(p.config())
	awaitAssignedGroup(t, p.Cluster, p.name)
	joining.Release()
	kafkatest.Receive(t, "the reset", result).failedWith(t, "is running")
	p.lockstep("reset", p.name, "--to", "start").failedWith(t, "is running")
	stop()

	ending := link.Inject(proxy.Rule{Key: kmsg.EndTxn, Action: proxy.HoldRequest()})
	go resetThroughLink()
	kafkatest.Receive(t, "the reset's commit", ending.Struck())
	if err := p.runToEnd(); !strings.Contains(fmt.Sprint(err), kerr.InconsistentGroupProtocol.Message) {
		t.Errorf("a worker beside a reset ended with %v", err)
	}
	// A second reset displaces the first, whose commit must then count for nothing.
	p.reset("--to", "end").succeeded(t)
	ending.Release()
	if first := kafkatest.Receive(t, "the reset", result); first.err == nil {
		t.Error("a displaced reset reported success")
	}
	p.expect()
}

func TestResetNamesAMistake(t *testing.T) {
	p := newPatient(t, 1)
	p.inputs = append(p.inputs, p.Topic("second", 1))
	p.feed(p.input, 0, "a")
	p.expect("a:1")
	for want, args := range map[string][]string{
		"either --to or --accept-gap": {},
		"use start, end":              {"--to", "2026-01-31"},
		"too large":                   {"--to", "0=99999999999999999999"},
		"may mean any of":             {"--to", "0=0"},
		"runs from 0 to 1":            {"--to", p.input + ":0=2"},
		"has no partition 1":          {"--to", p.input + ":1=0"},
		"given twice":                 {"--input", p.input, "--to", "0=0,0=1"},
		"--input leaves out":          {"--input", p.inputs[1], "--to", p.input + ":0=0"},
		`does not read topic "a\nb"`:  {"--input", "\"a\nb\"", "--to", "start"},
		"keeps state":                 {"--accept-gap", "--drop-state"},
	} {
		p.reset(args...).failedWith(t, want)
	}
	consumers := p.Name("consumers")
	commitForGroup(t, p.Cluster, consumers, p.input, 1)
	p.lockstep("reset", consumers, "--to", "start", "--execute").failedWith(t, "there is no job")
	p.expect()
}
