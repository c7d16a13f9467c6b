package faults

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/state"
)

// A harm is done to a job that has state. It returns what the refusal must say.
type harm func(s *scene) (parts []string)

var harmsAtAnyTime = map[string]harm{
	"the input is deleted": func(s *scene) []string {
		s.DeleteTopic(s.input)
		return []string{s.input, "`lockstep "}
	},
	"the input is re-created": func(s *scene) []string {
		s.recreate(s.input)
		return []string{s.input, "re-created", "`lockstep reset " + s.job + " --input " + s.input}
	},
	"the input gains partitions": func(s *scene) []string {
		s.Grow(s.input, 2)
		return []string{s.input, "2 partitions", "`lockstep reset " + s.job}
	},
	"the changelog is deleted": func(s *scene) []string {
		s.DeleteTopic(s.changelog)
		return []string{s.changelog, "incomplete", "`lockstep reset " + s.job}
	},
	"the changelog is re-created": func(s *scene) []string {
		s.recreate(s.changelog, "cleanup.policy=compact")
		return []string{s.changelog, "incomplete", "`lockstep reset " + s.job}
	},
	"the output is deleted": func(s *scene) []string {
		s.watch.Close()
		s.DeleteTopic(s.output)
		return []string{s.output}
	},
}

var harmsWhileStopped = map[string]harm{
	"retention removes unread input": func(s *scene) []string {
		s.pay()
		s.cut(s.input, accounts+3)
		return []string{s.input + "[0]", fmt.Sprintf("offsets %d to %d", accounts, accounts+2), "`lockstep reset " + s.job + " --accept-gap`"}
	},
	"the changelog loses its head": func(s *scene) []string {
		s.cut(s.changelog, 5)
		return []string{s.changelog + "[0]", "cut before offset 5", "`lockstep reset " + s.job}
	},
	"the changelog loses everything": func(s *scene) []string {
		s.Read(s.changelog)
		s.cut(s.changelog, s.end(s.changelog))
		return []string{s.changelog + "[0]", "cut before", "`lockstep reset " + s.job}
	},
	"the changelog lacks the offsets' commit": func(s *scene) []string {
		s.setOffset(accounts, changelog.Commit{Number: 1000}.OffsetMetadata())
		return []string{s.changelog + "[0]", "commit 1000", "`lockstep reset " + s.job}
	},
	"the changelog lacks the copy's commit, and the offsets are gone": func(s *scene) []string {
		s.workers[0].editCopy(forgeCommit(s.end(s.changelog) + 100))
		s.deleteGroup()
		return []string{s.changelog + "[0]", "this worker has seen", "`lockstep reset " + s.job}
	},
	"the offset is moved back": func(s *scene) []string {
		s.setOffset(3, "")
		return []string{s.input + "[0]", "moved to 3", "`lockstep reset " + s.job + " --to committed`"}
	},
	"the offset is moved forward": func(s *scene) []string {
		s.pay()
		s.setOffset(accounts+3, "")
		return []string{s.input + "[0]", "moved to", "`lockstep reset " + s.job + " --to committed`"}
	},
	"the changelog is given a retention": func(s *scene) []string {
		s.configure(s.changelog, "cleanup.policy=compact,delete")
		return []string{s.changelog, "cleanup.policy=compact,delete", "kafka-configs"}
	},
	"the changelog keeps no deletes": func(s *scene) []string {
		s.configure(s.changelog, "delete.retention.ms=0")
		return []string{s.changelog, "delete.retention.ms=0", "kafka-configs"}
	},
	"a newer release has written the changelog": func(s *scene) []string {
		s.Produce(s.changelog, &kgo.Record{Key: []byte(state.CommitKey), Value: []byte{state.Version + 1}})
		return []string{s.changelog + "[0]", "unknown format"}
	},
	"a newer release has written the offsets": func(s *scene) []string {
		s.setOffset(accounts, "lockstep/99 1")
		return []string{s.input + "[0]", "unknown format"}
	},
}

func TestJobRefusesToStartAfterHarmAndDestroysNothing(t *testing.T) {
	t.Parallel()
	for _, harms := range []map[string]harm{harmsAtAnyTime, harmsWhileStopped} {
		for name, harm := range harms {
			t.Run(name, func(t *testing.T) {
				s := newScene(t, 1)
				a := s.ranBefore(s.ledgerJob())
				s.drained()
				parts := harm(s)
				held := a.heldCommit()

				b := a.successor(a.job)
				var writes []func() int
				for _, key := range []kmsg.Key{kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.CreateTopics, kmsg.CreatePartitions, kmsg.DeleteRecords, kmsg.DeleteTopics} {
					writes = append(writes, b.observe(key).Strikes)
				}
				b.run().refuses(parts...)
				for _, strikes := range writes {
					if strikes() > 0 {
						t.Error("the worker wrote to the cluster before it stopped")
					}
				}
				if now := b.heldCommit(); now != held {
					t.Errorf("the local copy held commit %d, and now holds %d", held, now)
				}
			})
		}
	}
}

func (w *worker) heldCommit() (number uint64) {
	w.t.Helper()
	w.editCopy(func(c *state.Copy) error {
		commit, err := changelog.LastCommit(c)
		number = commit.Number
		return err
	})
	return number
}

func TestRunningJobStopsOnHarm(t *testing.T) {
	t.Parallel()
	for name, harm := range harmsAtAnyTime {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 1)
			a := s.start(s.ledgerJob())
			s.payAndRequireExactlyOnce()
			a.mayStop = true
			a.refuses(harm(s)...)
			if a.heldCommit() == 0 {
				t.Error("the local copy is gone")
			}
		})
	}
}

func TestNothingIsCommittedIntoAReplacedChangelog(t *testing.T) {
	s := newScene(t, 1)
	a := s.start(s.ledgerJob())
	s.payAndRequireExactlyOnce()
	a.mayStop = true
	s.recreate(s.changelog, "cleanup.policy=compact")
	s.pay()
	a.refuses(s.changelog, "incomplete")
	if n := len(s.Read(s.changelog)); n > 0 || s.watch.Report().Answered != accounts {
		t.Errorf("the new changelog holds %d records, and %d payments were answered", n, s.watch.Report().Answered)
	}
}

func TestRetentionThatOvertakesARunningJobStopsIt(t *testing.T) {
	s := newScene(t, 1)
	a := s.start(s.ledgerJob())
	s.payAndRequireExactlyOnce()
	fetches := a.hold(kmsg.Fetch)
	s.struck(fetches)
	s.pay()
	s.cut(s.input, accounts+3)
	fetches.Release()
	a.refuses(fmt.Sprintf("offsets %d to %d of %s[0]", accounts, accounts+2, s.input), "--accept-gap")
}

func TestOffsetBeyondTheInputsEndIsRefused(t *testing.T) {
	t.Parallel()
	for name, untilEnd := range map[string]bool{"for ever": false, "until the end": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 1)
			s.send(s.input, "k v")
			s.setOffset(5, "")
			a := s.prepare(s.copyJob())
			a.config.UntilEnd = untilEnd
			a.run().refuses(s.input+"[0] up to offset 5", "ends at 1", "--accept-gap")
		})
	}
}

func TestRefusalEndsOnceItsCauseIsMended(t *testing.T) {
	s := newScene(t, 1)
	a := s.ranBefore(s.ledgerJob())
	s.setOffset(3, "")
	a.restart().refuses("moved to 3")
	s.setOffset(accounts, "")
	a.restart()
	s.requireStateIsWhole()
}

func TestMissingTopicIsNamedAndNotCreated(t *testing.T) {
	t.Parallel()
	for role, build := range map[string]func(s *scene, missing string) *processor.Job{
		"input":  func(s *scene, missing string) *processor.Job { return ledger{input: missing, output: s.output}.build() },
		"output": func(s *scene, missing string) *processor.Job { return ledger{input: s.input, output: missing}.build() },
		"global": func(s *scene, missing string) *processor.Job { return s.lookupJob(missing) },
	} {
		t.Run(role, func(t *testing.T) {
			s := newScene(t, 1)
			missing := s.Name("missing")
			s.start(build(s, missing)).refuses(role+" topic "+missing, "`lockstep ")
			for _, topic := range []string{missing, s.changelog} {
				if s.info(topic).Name != "" {
					t.Errorf("%s was created", topic)
				}
			}
		})
	}
}

func TestAllMissingTopicsAreNamedWithThePartitionsThatTheyNeed(t *testing.T) {
	s := newScene(t, 3)
	input, output := s.Name("input"), s.Name("output")
	job := s.ledgerJob()
	processor.From(job, textTopic(input)).To(textTopic(output))
	s.start(job).refuses("`lockstep topics create "+input+" --partitions 3`", "output topic "+output)
}

func TestRepartitionTopicThatWouldLoseRecordsIsRefused(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"cleanup.policy=compact", "retention.ms=1000"} {
		t.Run(setting, func(t *testing.T) {
			s := newScene(t, 1)
			job, repartition := s.rekeyedLedger()
			s.CreateTopic(repartition, 1, "cleanup.policy=delete", "retention.ms=-1", setting)
			s.start(job).refuses(repartition, setting, "kafka-configs")
		})
	}
}

func TestDeletedRepartitionTopicIsNoticed(t *testing.T) {
	s := newScene(t, 1)
	job, repartition := s.rekeyedLedger()
	a := s.ranBefore(job)
	s.DeleteTopic(repartition)
	a.restart().refuses(repartition, "deleted", "`lockstep reset "+s.job)
}

func TestInputsThatArePartitionedDifferentlyAreRefused(t *testing.T) {
	s := newScene(t, 1)
	other, job := s.Topic("other", 2), s.copyJob()
	processor.From(job, textTopic(other)).To(textTopic(s.output))
	s.start(job).refuses(s.input, other, "partitioned alike")
	if s.info(names.DeadLetters(s.job)).Name != "" {
		t.Error("internal topics were created")
	}
}

func TestStateDirectoryInUseIsRefusedByName(t *testing.T) {
	s := newScene(t, 1)
	a := s.start(s.ledgerJob())
	s.payAndRequireExactlyOnce()
	a.restart().refuses(a.config.StateDir, "in use", "--state-dir")
	s.payAndRequireExactlyOnce()
}

func TestStateDirectoryThatCannotBeWrittenIsRefusedByName(t *testing.T) {
	s := newScene(t, 1)
	a := s.prepare(s.ledgerJob())
	file := filepath.Join(a.config.StateDir, "file")
	s.must(os.WriteFile(file, nil, 0o600))
	a.config.StateDir = filepath.Join(file, "state")
	a.run().refuses(a.config.StateDir, "not writable")
}

func TestUnreachableBrokersAreReportedAndRetried(t *testing.T) {
	s := newScene(t, 1)
	gate := s.newGate()
	a := s.prepare(s.ledgerJob())
	a.config.Kafka = []kgo.Opt{kgo.Dialer(func(ctx context.Context, network, broker string) (net.Conn, error) {
		if gate.opened.Err() == nil {
			return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
		}
		return a.proxy.Dial(ctx, network, broker)
	})}
	a.run().awaitLog(`cannot connect to a broker.*127\.0\.0\.1.*--brokers`)
	gate.open()
	s.payAndRequireExactlyOnce()
}
