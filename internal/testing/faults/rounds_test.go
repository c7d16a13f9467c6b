package faults

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest/proxy"
	"github.com/lockstep-streams/lockstep/processor"
)

func TestOffsetsRefusedByARoundAreSentAgain(t *testing.T) {
	underBothVersions(t, func(t *testing.T, choose func(*proxy.Proxy)) {
		s := newScene(t, 1)
		a := s.prepare(s.ledgerJob())
		choose(a.proxy)
		a.run()
		s.payAndRequireExactlyOnce()

		rounds := a.metric("lockstep_rounds_total")
		_, join := s.atTheDoor()
		offsets := a.hold(kmsg.TxnOffsetCommit)
		s.pay()
		s.struck(offsets)
		join()
		s.until("a round has ended", func() bool { return a.metric("lockstep_rounds_total") > rounds })
		offsets.Release()
		s.payAndRequireExactlyOnce()
		a.requireNoAborts()
	})
}

// atTheDoor starts a worker up to its first join, which keeps its start-up out of a transaction's ten seconds.
func (s *scene) atTheDoor() (w *worker, join func()) {
	w = s.prepare(s.ledgerJob())
	held := w.hold(kmsg.JoinGroup)
	w.run().struck(held)
	return w, held.Release
}

func TestRollingRestartUnderLoadAbortsNothing(t *testing.T) {
	s := newScene(t, 3)
	fleet := []*worker{s.start(s.ledgerJob()), s.start(s.ledgerJob()), s.start(s.ledgerJob())}
	stop := s.keepPaying()
	for i, w := range fleet {
		for _, each := range fleet {
			each.awaitTasks(1, "running")
		}
		w.stop()
		fleet[i] = w.restart()
	}
	stop()
	s.requireStateIsWhole()
	for _, w := range s.workers {
		if w.logged("a commit did not succeed") {
			t.Errorf("a commit of %s failed", w.name)
		}
	}
}

func TestRoundsDuringATakeoverLeaveNoTaskBehind(t *testing.T) {
	t.Parallel()
	for _, key := range []kmsg.Key{kmsg.InitProducerID, kmsg.ListOffsets, kmsg.Fetch} {
		t.Run("held at "+key.Name(), func(t *testing.T) {
			s := newScene(t, 2)
			s.ranBefore(s.ledgerJob())
			a := s.prepare(s.ledgerJob())
			held := a.hold(key)
			a.run()
			s.struck(held)
			for range 2 {
				visitor := s.prepare(s.ledgerJob())
				visitor.config.DrainTimeout = time.Millisecond
				visitor.run().awaitTasks(1, "running")
				s.pay()
				visitor.stop()
			}
			held.Release()
			a.awaitTasks(2, "running")
			s.requireStateIsWhole()
		})
	}
}

// ranBefore has a worker handle a payment for every account, and stop.
func (s *scene) ranBefore(job *processor.Job) *worker {
	s.t.Helper()
	w := s.start(job)
	s.payAndRequireExactlyOnce()
	w.stop()
	return w
}

func TestRevokedTaskIsReleasedOnlyAfterItsCommit(t *testing.T) {
	s := newScene(t, 2)
	a := s.start(s.ledgerWith(func(context.Context, *processor.Tx, paymentRecord) error {
		time.Sleep(time.Millisecond)
		return nil
	}))
	s.payAndRequireExactlyOnce()
	b := s.prepare(s.ledgerJob())
	warming := b.hold(kmsg.Fetch)
	b.run().struck(warming)
	s.payMany(500)
	reply := a.always(kmsg.EndTxn, proxy.HoldReply())
	s.pay()
	s.struck(reply)

	warming.Release()
	s.until("A has been told to give up a task", func() bool { return a.count("running") == 1 })
	beats := a.observe(kmsg.Heartbeat)
	s.until("A has had time to let go of it", func() bool { return beats.Strikes() >= 10 })
	if b.count("running") > 0 {
		t.Error("B runs a task whose last commit is unconfirmed")
	}
	reply.Release()
	b.awaitTasks(1, "running")
	s.payAndRequireExactlyOnce()
	a.requireNoAborts()
	s.requireStateIsWhole()
}

func TestCallThatOutlivesItsTaskCountsForNothing(t *testing.T) {
	s := newScene(t, 1)
	gate := s.newGate()
	a := s.start(s.ledgerWith(func(context.Context, *processor.Tx, paymentRecord) error {
		gate.pass()
		return nil
	}))
	s.pay()
	kafkatest.Receive(t, "the call", gate.reached)
	s.start(s.ledgerJob())
	s.until("there are two members", func() bool { return s.isMember(s.workers[1]) })
	a.mayStop = true
	a.cancel()
	s.requireExactlyOnce()
	gate.open()
	a.stop()
	s.requireStateIsWhole()
}

func TestRestoreLongerThanTheSessionCostsNeitherMembershipNorCommits(t *testing.T) {
	s := newSceneAlone(t, 2)
	first := s.start(s.notesJob("notes"))
	s.ProduceTo(s.input, 0, kafkatest.Record("k", "add kept"))
	s.ProduceTo(s.input, 1, kafkatest.Record("j", "add other"))
	s.drained()
	first.stop()
	_, end := s.Begin(s.changelog, unreadable())

	a := s.prepare(s.notesJob("notes"))
	a.config.SessionTimeout = 6 * time.Second
	a.run().waitsFor("an open transaction")
	beats := a.observe(kmsg.Heartbeat)
	s.until("a session's worth of heartbeats", func() bool { return beats.Strikes() > 61 })
	s.ProduceTo(s.input, 0, kafkatest.Record("k", "show"))
	s.ProduceTo(s.input, 1, kafkatest.Record("j", "show"))
	s.expect("[other]")
	end(false)
	s.expect("[other]", "[kept]")
	if a.logged("lost its membership") {
		t.Error("the worker lost its membership")
	}
}

func TestStuckWorkerGivesUpItsTasks(t *testing.T) {
	s := newScene(t, 1)
	gate := s.newGate()
	a := s.prepare(s.ledgerWith(func(context.Context, *processor.Tx, paymentRecord) error {
		gate.pass()
		return nil
	}))
	a.config.StuckAfter, a.mayStop = 100*time.Millisecond, true
	s.pay()
	a.run()
	kafkatest.Receive(t, "the call", gate.reached)
	s.start(s.ledgerJob())
	a.refuses("task main/0", "stuck", "--stuck-after")
	gate.open()
	s.payAndRequireExactlyOnce()
}

// The broker hands a static member its old assignment, with no round.
func TestStaticRestartNoticesNewPartitions(t *testing.T) {
	s := newScene(t, 1)
	a := s.prepare(s.copyJob())
	a.config.InstanceID = "one"
	a.run()
	s.send(s.input, "k old")
	s.expect("old")
	a.stop()

	s.Grow(s.input, 2)
	s.ProduceTo(s.input, 1, kafkatest.Record("k", "new"))
	b := a.successor(a.job)
	b.config.StateDir = t.TempDir()
	b.run()
	s.expect("old", "new")
}

func TestWorkerThatWasCutOffRejoins(t *testing.T) {
	s := newScene(t, 2)
	a := s.start(s.ledgerJob())
	s.payAndRequireExactlyOnce()
	stop := s.keepPaying()
	a.proxy.Cut()
	s.evict(a)
	s.start(s.ledgerJob()).awaitTasks(2, "running")
	a.proxy.Heal()
	a.awaitLog("lost its membership")
	a.awaitTasks(1, "running")
	stop()
	s.requireStateIsWhole()
}
