package faults

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// release is the notes job with a second input, whose records are counted in windows of the given size, unless that is zero.
func (s *scene) release(table, clicks string, window time.Duration) *processor.Job {
	job := s.notesJob(table)
	if window > 0 {
		s.count(processor.From(job, textTopic(clicks)), processor.Tumbling(window))
	}
	return job
}

func TestReleaseThatWouldMisreadStateIsRefusedBeforeItWrites(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		table  string
		window time.Duration
		says   string
	}{
		"a renamed table":  {"memos", time.Hour, `job.Retire("notes")`},
		"a changed window": {"notes", time.Minute, `job.Retire("counts")`},
		"a dropped input":  {"notes", 0, `job.Retire("clicks-`},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 1)
			clicks := s.Topic("clicks", 1)
			a := s.start(s.release("notes", clicks, time.Hour))
			s.send(s.input, "k add kept")
			s.drained()
			a.stop()

			s.send(s.input, "k show")
			b := a.successor(s.release(c.table, clicks, c.window))
			produces := b.observe(kmsg.Produce)
			b.run().refuses(c.says, "roll back")
			if produces.Strikes() > 0 {
				t.Error("the refused release wrote records")
			}
			a.restart()
			s.expect("[kept]")
		})
	}
}

func TestReleaseThatAddsAnInputAndATableRollsOut(t *testing.T) {
	s := newScene(t, 2)
	added := s.Topic("added", 2)
	next := func() *processor.Job {
		job := s.ledgerJob()
		processor.NewTable(job, "more", codec.String, codec.String)
		processor.From(job, textTopic(added)).Filter(func(textRecord) bool { return false }).To(textTopic(s.output))
		return job
	}
	a, b := s.start(s.ledgerJob()), s.start(s.ledgerJob())
	stop := s.keepPaying()
	a.awaitTasks(1, "running")
	b.awaitTasks(1, "running")
	a.stop()
	a = a.successor(next()).run()
	a.awaitTasks(2, "standby")

	// A member that only passes through is of neither release.
	passing, err := coordinator.Join(s.Context(), coordinator.Config{
		Group: s.job, Instance: "_passing", Client: s.Options(),
		Report: func(*coordinator.View) coordinator.Report {
			stages := []coordinator.Stage{{Name: "_passing", Partitions: 1}}
			return coordinator.Report{Stages: stages, Draining: true, Done: []coordinator.TaskID{{Stage: "_passing"}}}
		},
	})
	s.must(err)
	defer passing.Close()
	s.until("it has joined", func() bool {
		view, _ := passing.View()
		return slices.Contains(view.Done, "_passing") && view.Members == 3
	})
	if a.count("running") > 0 || s.committed(added, 0).At >= 0 {
		t.Error("the new release has run beside the old")
	}

	b.stop()
	a.awaitTasks(2, "running")
	b.successor(next()).run().awaitTasks(1, "running")
	stop()
	s.payAndRequireExactlyOnce()
	s.until("the new input has offsets", func() bool { return s.committed(added, 0).At == 0 && s.committed(added, 1).At == 0 })
}

func TestRetiredTableIsDeletedAndItsNameIsFreeAgain(t *testing.T) {
	s := newScene(t, 1)
	a := s.start(s.notesJob("notes"))
	s.send(s.input, "k add old")
	s.drained()
	a.stop()

	renamed := s.notesJob("memos")
	renamed.Retire("notes")
	b := a.successor(renamed).run()
	s.send(s.input, "k show")
	s.expect("[]")
	b.stop()

	back := s.notesJob("notes")
	back.Retire("memos")
	s.start(back)
	s.send(s.input, "k show")
	s.expect("[]", "[]")
}

func TestRenamedRekeyIsRefusedWithWhatRetiringItWouldAbandon(t *testing.T) {
	s := newScene(t, 1)
	release := func(rekey string) *processor.Job {
		job := processor.NewJob("renamed")
		processor.Rekey(processor.From(job, textTopic(s.input)), rekey, codec.String, codec.String, func(r textRecord) string { return r.Key }).To(textTopic(s.output))
		return job
	}
	a := s.start(release("old"))
	s.send(s.input, "k first")
	s.expect("first")
	a.stop()
	a.successor(release("new")).run().refuses(`job.Retire("old")`, "stage's tables")

	retiring := release("new")
	retiring.Retire("old")
	a.successor(retiring).run()
	s.send(s.input, "k second")
	s.expect("first", "second")
}

func TestReleaseThatWouldBeRefusedStopsWhileTheOldOneStillRuns(t *testing.T) {
	s := newScene(t, 2)
	old := s.start(s.notesJob("notes"))
	s.send(s.input, "k add kept")
	s.drained()
	s.start(s.notesJob("memos")).refuses(`job.Retire("notes")`)
	s.send(s.input, "k show")
	s.expect("[kept]")
	if n := strings.Count(old.log.String(), "msg=running"); n != 2 {
		t.Errorf("the old worker has started tasks %d times, want 2", n)
	}
}

// The broker hands a restarted worker its predecessor's tasks, whatever its build.
func TestWorkersThatKeepTheirMembershipRollOutToo(t *testing.T) {
	s := newScene(t, 2)
	var fleet []*worker
	for _, id := range []string{"a", "b"} {
		w := s.prepare(s.ledgerJob())
		w.config.InstanceID = id
		fleet = append(fleet, w.run())
	}
	next := func() *processor.Job {
		job := s.ledgerJob()
		processor.NewTable(job, "more", codec.String, codec.String)
		return job
	}
	stop := s.keepPaying()
	fleet[0].awaitTasks(1, "running")
	fleet[1].awaitTasks(1, "running")
	fleet[0].stop()
	first := fleet[0].successor(next()).run()
	fleet[1].awaitTasks(2, "running")

	// The last old worker keeps its right through a restart.
	fleet[1].stop()
	fleet[1] = fleet[1].restart()
	fleet[1].awaitTasks(2, "running")
	if first.logged("msg=running") {
		t.Error("the new release has run beside the old")
	}
	fleet[1].stop()
	fleet[1].successor(next()).run().awaitTasks(1, "running")
	first.awaitTasks(1, "running")
	stop()
	s.payAndRequireExactlyOnce()
}

// Without the group's offsets, only the sender's commit tells of the re-key.
func TestATaskThatHasSentToARekeyRefusesABuildWithoutIt(t *testing.T) {
	s := newScene(t, 1)
	job := processor.NewJob("copy")
	records := processor.From(job, textTopic(s.input))
	processor.Rekey(records, "again", codec.String, codec.String, func(r textRecord) string { return r.Key }).To(textTopic(s.output))
	a := s.start(job)
	s.send(s.input, "k first")
	s.expect("first")
	a.stop()
	s.deleteGroup()
	a.successor(s.copyJob()).run().refuses(`job.Retire("again")`)
}
