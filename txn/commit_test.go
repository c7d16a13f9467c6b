package txn_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest/proxy"
	"github.com/lockstep-streams/lockstep/txn"
)

const instance = "one"

type membership struct {
	MemberID   string
	Generation int32
}

// bench is a group of one member, whose producer is behind a proxy.
type bench struct {
	*kafkatest.Cluster
	t            *testing.T
	group, topic string
	version1     bool
	proxy        *proxy.Proxy
	as           membership
	producer     *txn.Producer
}

func underBothVersions(t *testing.T, test func(*testing.T, *bench)) {
	t.Parallel()
	for name, version1 := range map[string]bool{"native": false, "version 1": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := &bench{Cluster: kafkatest.Start(t), t: t, version1: version1}
			b.topic, b.group, b.proxy = b.Topic("txn", 1), b.Name("group"), b.Proxy()
			if version1 {
				b.proxy.HideTransactionVersion()
			}
			b.join()
			b.open()
			test(t, b)
		})
	}
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *bench) join() {
	b.t.Helper()
	join := kmsg.NewPtrJoinGroupRequest()
	join.Group, join.MemberID, join.InstanceID, join.ProtocolType = b.group, b.as.MemberID, new(instance), "test"
	join.SessionTimeoutMillis, join.RebalanceTimeoutMillis = 120_000, 120_000
	join.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "test", Metadata: []byte{byte(b.as.Generation)}}}
	joined, err := join.RequestWith(b.Context(), b.Client)
	b.must(err)
	b.must(kerr.ErrorForCode(joined.ErrorCode))
	b.as = membership{MemberID: joined.MemberID, Generation: joined.Generation}

	sync := kmsg.NewPtrSyncGroupRequest()
	sync.Group, sync.MemberID, sync.InstanceID, sync.Generation = b.group, joined.MemberID, join.InstanceID, joined.Generation
	sync.ProtocolType, sync.Protocol = joined.ProtocolType, joined.Protocol
	synced, err := sync.RequestWith(b.Context(), b.Client)
	b.must(err)
	b.must(kerr.ErrorForCode(synced.ErrorCode))
}

func (b *bench) open() {
	b.t.Helper()
	var err error
	b.producer, err = txn.Open(b.Context(), txn.Config{
		Group: b.group, Instance: instance, Client: append(b.Options(), kgo.Dialer(b.proxy.Dial)),
		MaxBatchBytes: func(string) int32 { return 1000 },
	})
	b.must(err)
	b.t.Cleanup(b.producer.Close)
}

func (b *bench) transaction(offset int64, values ...string) txn.Transaction {
	t := txn.Transaction{
		Offsets: []txn.Offset{{Topic: b.topic, Offset: offset, Metadata: "note"}},
		Generation: func(_ context.Context, refusal error) (string, int32, error) {
			return b.as.MemberID, b.as.Generation, refusal
		},
	}
	for _, value := range values {
		t.Records = append(t.Records, kgo.Record{Topic: b.topic, Value: []byte(value)})
	}
	return t
}

func (b *bench) commit(t txn.Transaction, want txn.Outcome, causes ...error) {
	b.t.Helper()
	outcome, err := b.producer.Commit(b.Context(), t)
	if outcome != want || (err == nil) != (want == txn.Committed) {
		b.t.Fatalf("the outcome is %s, %v; want %s", outcome, err, want)
	}
	for _, cause := range causes {
		if !errors.Is(err, cause) {
			b.t.Errorf("the error is %v, want %v", err, cause)
		}
	}
}

// holds takes a new epoch, as after any failure, and checks what Kafka has. An offset of -1 is none.
func (b *bench) holds(offset int64, values ...string) {
	b.t.Helper()
	b.open()
	offsets, err := b.Admin.FetchOffsetsForTopics(kadm.RequireStable(b.Context()), b.group, b.topic)
	b.must(err)
	if got, _ := offsets.Lookup(b.topic, 0); got.At != offset {
		b.t.Errorf("the offset is %d, want %d", got.At, offset)
	}
	if got := b.Values(b.topic); !slices.Equal(got, values) {
		b.t.Errorf("the topic holds %q, want %q", got, values)
	}
}

func (b *bench) fenceNonMembers() (fenced []string, err error) {
	group := &txn.Group{Name: b.group, Client: b.Client, OnFence: func(id string) { fenced = append(fenced, id) }}
	err = txn.FenceNonMembers(b.Context(), group, txn.Timeout)
	return fenced, err
}

func (b *bench) count(key kmsg.Key) func() int {
	return b.proxy.Inject(proxy.Rule{Key: key, Count: proxy.Always}).Strikes
}

func TestRecordsAndOffsetsCommitTogether(t *testing.T) {
	underBothVersions(t, func(t *testing.T, b *bench) {
		adds := b.count(kmsg.AddOffsetsToTxn)
		b.commit(b.transaction(1, "a"), txn.Committed)
		second := b.transaction(7, "b", "c")
		b.commit(second, txn.Committed)
		if at := second.Records[1].Offset; at != 3 {
			t.Errorf("the last record's offset is %d, want 3", at)
		}
		if b.version1 && adds() < 2 || b.producer.Stale() {
			t.Errorf("AddOffsetsToTxn was sent %d times, and the producer is stale: %t", adds(), b.producer.Stale())
		}
		b.holds(7, "a", "b", "c")
	})
}

func TestMoreRecordsShareTheTransactionsFate(t *testing.T) {
	underBothVersions(t, func(_ *testing.T, b *bench) {
		inWaves := func(offset int64, values ...string) txn.Transaction {
			t := b.transaction(offset, values[0])
			t.More = func() []kgo.Record {
				if values = values[1:]; len(values) == 0 {
					return nil
				}
				t.Records[0] = kgo.Record{Topic: b.topic, Value: []byte(values[0])}
				return t.Records
			}
			return t
		}
		b.commit(inWaves(3, "a", "b", "c"), txn.Committed)
		b.commit(inWaves(6, "d", "e", strings.Repeat("large", 1000)), txn.Aborted, kerr.MessageTooLarge)
		b.holds(3, "a", "b", "c")
	})
}

func TestOffsetsAreOptional(t *testing.T) {
	underBothVersions(t, func(_ *testing.T, b *bench) {
		b.commit(txn.Transaction{Records: b.transaction(0, "a").Records}, txn.Committed)
		fenced := b.producer
		b.open()
		b.producer = fenced
		b.commit(txn.Transaction{Records: b.transaction(0, "b").Records}, txn.Aborted)
		b.holds(-1, "a")
	})
}

func TestNoRecordIsSentWithoutAcceptedOffsets(t *testing.T) {
	underBothVersions(t, func(t *testing.T, b *bench) {
		produces, good := b.count(kmsg.Produce), b.as
		for _, bad := range []membership{{}, {Generation: -1}, {MemberID: good.MemberID}, {MemberID: good.MemberID, Generation: 9}, {MemberID: "other", Generation: 1}} {
			b.as = bad
			b.commit(b.transaction(1, "a"), txn.Aborted)
			b.open()
		}
		b.as = good
		b.proxy.Inject(proxy.Rule{Key: kmsg.TxnOffsetCommit, Action: proxy.Rewrite(func(r kmsg.Response) { r.(*kmsg.TxnOffsetCommitResponse).Topics = nil })})
		b.commit(b.transaction(1, "a"), txn.Aborted)
		b.open()
		b.commit(txn.Transaction{Records: b.transaction(1, "a").Records, Offsets: b.transaction(1).Offsets}, txn.Aborted)
		b.open()
		b.commit(b.transaction(1), txn.Aborted)
		if produces() > 0 {
			t.Errorf("%d produce requests were sent", produces())
		}
		b.holds(-1)
	})
}

func TestRefusedOffsetsGoAgainUnderTheNextGeneration(t *testing.T) {
	underBothVersions(t, func(t *testing.T, b *bench) {
		old, tx := b.as, b.transaction(1, "a")
		b.join()
		tx.Generation = func(_ context.Context, refusal error) (string, int32, error) {
			if refusal == nil {
				return old.MemberID, old.Generation, nil
			} else if !errors.Is(refusal, kerr.IllegalGeneration) {
				t.Errorf("the refusal is %v", refusal)
			}
			old = membership{}
			return b.as.MemberID, b.as.Generation, nil
		}
		b.commit(tx, txn.Committed)
		if old != (membership{}) {
			t.Error("the old generation was not refused")
		}
		b.holds(1, "a")
	})
}

func TestOneFailedRecordOrAVetoForbidsTheCommit(t *testing.T) {
	underBothVersions(t, func(_ *testing.T, b *bench) {
		b.commit(b.transaction(1, "a", strings.Repeat("large", 1000), "b"), txn.Aborted, kerr.MessageTooLarge)
		b.holds(-1)

		veto, tx := errors.New("veto"), b.transaction(1, "a")
		tx.Verify = func() error { return veto }
		b.commit(tx, txn.Aborted, veto)
		b.holds(-1)
	})
}

func TestUnknownOutcomeMayBeEither(t *testing.T) {
	underBothVersions(t, func(_ *testing.T, b *bench) {
		b.proxy.Inject(proxy.Rule{Key: kmsg.EndTxn, Action: proxy.Fail(kerr.UnknownServerError)})
		b.commit(b.transaction(1, "a"), txn.Unknown)
		b.holds(-1)
		b.proxy.Inject(proxy.Rule{Key: kmsg.EndTxn, Action: proxy.FailReply(kerr.UnknownServerError)})
		b.commit(b.transaction(1, "a"), txn.Unknown)
		b.holds(1, "a")

		// A refusal of the second attempt says nothing about the first.
		b.proxy.Inject(proxy.Rule{Key: kmsg.EndTxn, Action: proxy.DropReply()})
		b.proxy.Inject(proxy.Rule{Key: kmsg.EndTxn, Action: proxy.Fail(kerr.ProducerFenced)})
		b.commit(b.transaction(2, "b"), txn.Unknown)
		b.holds(2, "a", "b")
	})
}

func TestResentRequestSpendsTheEpochBelowVersion2(t *testing.T) {
	underBothVersions(t, func(t *testing.T, b *bench) {
		adds := b.count(kmsg.AddOffsetsToTxn)
		for _, key := range []kmsg.Key{kmsg.EndTxn, kmsg.TxnOffsetCommit} {
			b.proxy.Inject(proxy.Rule{Key: key, Action: proxy.DropRequest()})
			b.commit(b.transaction(1, "a"), txn.Committed)
			if version1 := adds() > 0; b.producer.Stale() != version1 {
				t.Errorf("after a resent %s, under version 1: %t, the producer is stale: %t", key.Name(), version1, b.producer.Stale())
			}
			b.open()
		}
	})
}

func TestOnlyNonMembersAreFenced(t *testing.T) {
	underBothVersions(t, func(t *testing.T, b *bench) {
		_, endForeign := b.Begin(b.Topic("foreign", 1), kafkatest.Record("k", "v"))
		tx := b.transaction(1, "a")
		tx.Verify = func() error {
			if fenced, err := b.fenceNonMembers(); err != nil || len(fenced) > 0 {
				t.Errorf("while it is a member: fenced %q, %v", fenced, err)
			}
			_, err := b.Admin.LeaveGroup(b.Context(), kadm.LeaveGroup(b.group).InstanceIDs(instance))
			b.must(err)
			if fenced, err := b.fenceNonMembers(); err != nil || !slices.Equal(fenced, []string{txn.ID(b.group, instance)}) {
				t.Errorf("once it has left: fenced %q, %v", fenced, err)
			}
			return nil
		}
		b.commit(tx, txn.Aborted)
		endForeign(true)
		b.holds(-1)
	})
}
