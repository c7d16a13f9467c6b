package devbroker

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s *scene) prepare(who *actor, verb string, o options) call {
	verbs := map[string]func(*actor, options) call{
		"join": s.join, "sync": s.sync, "heartbeat": s.heartbeat, "leave": s.leave,
		"describe": s.describe, "list": s.list, "delete": s.delete,
		"commit": s.commit, "fetch": s.fetch, "forget": s.forget,
		"init": s.init, "enlist": s.enlist, "stage": s.stage, "add": s.add, "produce": s.produce, "end": s.end,
		"transaction": s.transaction, "ends": s.ends,
	}
	if verbs[verb] == nil {
		s.t.Fatalf("unknown verb %q", verb)
	}
	return verbs[verb](who, o)
}

func newCall[R kmsg.Response](to role, version int, req kmsg.Request, read func(R) string) call {
	return call{to, version, req, func(resp kmsg.Response) string { return read(resp.(R)) }}
}

func word(code int16) string {
	if code == 0 {
		return "OK"
	}
	return kerr.TypedErrorForCode(code).Message
}

func words[T any](items []T, say func(T) string) []string {
	var said []string
	for _, item := range items {
		said = append(said, say(item))
	}
	return said
}

func sentence[T any](items []T, say func(T) string) string {
	return strings.Join(words(items, say), " ")
}

// identity is who a request claims to come from.
func (s *scene) identity(who *actor, o options) (memberID string, instanceID *string, generation int32) {
	memberID, instanceID = o.text("id", who.memberID), who.instanceID
	if peer := s.actors[memberID]; peer != nil {
		memberID = peer.memberID
	}
	if instance, ok := o["instance"]; ok {
		instanceID = &instance
	}
	return memberID, instanceID, o.number("gen", int(who.generation))
}

// nameOf knows a member by its id or, before that was answered, by what the id must begin with.
func (s *scene) nameOf(memberID string, instanceID *string) string {
	name := "?"
	for _, a := range s.actors {
		prefix := a.name
		if a.instanceID != nil {
			prefix = *a.instanceID
		}
		if a.memberID == memberID || name == "?" && a.memberID == "" && strings.HasPrefix(memberID, prefix+"-") {
			name = a.name
		}
	}
	if instanceID != nil {
		name += "/" + *instanceID
	}
	return name
}

func (s *scene) join(who *actor, o options) call {
	req := &kmsg.JoinGroupRequest{
		Group: o.text("group", s.name), ProtocolType: o.text("type", "consumer"),
		SessionTimeoutMillis: o.number("session", 60_000), RebalanceTimeoutMillis: o.number("rebalance", 60_000),
	}
	req.MemberID, req.InstanceID, _ = s.identity(who, o)
	who.instanceID = req.InstanceID
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{s.name}, UserData: []byte(o["data"])}
	for name := range strings.FieldsFuncSeq(o.text("protocols", "range"), func(r rune) bool { return r == ',' }) {
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: subscription.AppendTo(nil)})
	}
	return newCall(groupCoordinator, 9, req, func(resp *kmsg.JoinGroupResponse) string {
		who.memberID = resp.MemberID
		if resp.ErrorCode != 0 {
			return word(resp.ErrorCode)
		}
		who.generation = resp.Generation
		said := fmt.Sprintf("OK gen=%d leader=%s protocol=%s", resp.Generation, s.nameOf(resp.LeaderID, nil), *resp.Protocol)
		members := words(resp.Members, func(m kmsg.JoinGroupResponseMember) string { return s.nameOf(m.MemberID, m.InstanceID) })
		if slices.Sort(members); len(members) > 0 {
			said += " members=" + strings.Join(members, ",")
		}
		if resp.SkipAssignment {
			said += " skip"
		}
		return said
	})
}

// sync sends version 4, which need not name the protocol, unless the script does.
func (s *scene) sync(who *actor, o options) call {
	req, version := &kmsg.SyncGroupRequest{Group: o.text("group", s.name)}, 4
	req.MemberID, req.InstanceID, req.Generation = s.identity(who, o)
	if protocol, ok := o["protocol"]; ok {
		req.ProtocolType, req.Protocol, version = new("consumer"), &protocol, 5
	}
	for name, share := range o {
		if a := s.actors[name]; a != nil {
			req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: a.memberID, MemberAssignment: []byte(share)})
		}
	}
	return newCall(groupCoordinator, version, req, func(resp *kmsg.SyncGroupResponse) string {
		return word(resp.ErrorCode) + " " + string(resp.MemberAssignment)
	})
}

func (s *scene) heartbeat(who *actor, o options) call {
	req := &kmsg.HeartbeatRequest{Group: o.text("group", s.name)}
	req.MemberID, req.InstanceID, req.Generation = s.identity(who, o)
	return newCall(groupCoordinator, 4, req, func(resp *kmsg.HeartbeatResponse) string { return word(resp.ErrorCode) })
}

func (s *scene) leave(who *actor, o options) call {
	id, instance, _ := s.identity(who, o)
	req := &kmsg.LeaveGroupRequest{Group: o.text("group", s.name), MemberID: id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: id, InstanceID: instance}}}
	return newCall(groupCoordinator, 5, req, func(resp *kmsg.LeaveGroupResponse) string {
		return word(resp.ErrorCode) + " " + sentence(resp.Members, func(m kmsg.LeaveGroupResponseMember) string { return word(m.ErrorCode) })
	})
}

func (s *scene) describe(*actor, options) call {
	return newCall(groupCoordinator, 6, &kmsg.DescribeGroupsRequest{Groups: []string{s.name}}, func(resp *kmsg.DescribeGroupsResponse) string {
		g := resp.Groups[0]
		members := words(g.Members, func(m kmsg.DescribeGroupsResponseGroupMember) string {
			return strings.TrimSuffix(s.nameOf(m.MemberID, m.InstanceID)+"="+string(m.MemberAssignment), "=")
		})
		slices.Sort(members)
		return strings.Join(append([]string{word(g.ErrorCode), g.State, g.Protocol}, members...), " ")
	})
}

func (s *scene) list(_ *actor, o options) call {
	return newCall(groupCoordinator, 5, &kmsg.ListGroupsRequest{StatesFilter: strings.Fields(o["state"])}, func(resp *kmsg.ListGroupsResponse) string {
		for _, g := range resp.Groups {
			if g.Group == s.name {
				return g.ProtocolType + " " + g.GroupState + " " + g.GroupType
			}
		}
		return "absent"
	})
}

func (s *scene) delete(*actor, options) call {
	return newCall(groupCoordinator, 2, &kmsg.DeleteGroupsRequest{Groups: []string{s.name}}, func(resp *kmsg.DeleteGroupsResponse) string {
		return word(resp.Groups[0].ErrorCode)
	})
}

// offsets reads the options whose keys are partition numbers.
func (o options) offsets() []kmsg.TxnOffsetCommitRequestTopicPartition {
	var offsets []kmsg.TxnOffsetCommitRequestTopicPartition
	for p := range 10 {
		if _, ok := o[strconv.Itoa(p)]; ok {
			note := o["note"] + strings.Repeat("x", int(o.number("pad", 0)))
			offsets = append(offsets, kmsg.TxnOffsetCommitRequestTopicPartition{Partition: int32(p), Offset: int64(o.number(strconv.Itoa(p), 0)), LeaderEpoch: -1, Metadata: &note})
		}
	}
	return offsets
}

// byPartition orders verdicts, since Kafka answers for unknown partitions first.
func byPartition[T any](partitions []T, verdict func(T) (partition int32, code int16)) string {
	said := make([]string, 10)
	for _, p := range partitions {
		partition, code := verdict(p)
		said[partition] = word(code)
	}
	return strings.Join(said, " ")
}

func (s *scene) commit(who *actor, o options) call {
	topic := kmsg.OffsetCommitRequestTopic{Topic: s.name}
	for _, p := range o.offsets() {
		topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: p.Partition, Offset: p.Offset, LeaderEpoch: -1, Metadata: p.Metadata})
	}
	req := &kmsg.OffsetCommitRequest{Group: s.name, Topics: []kmsg.OffsetCommitRequestTopic{topic}}
	req.MemberID, req.InstanceID, req.Generation = s.identity(who, o)
	return newCall(groupCoordinator, 9, req, func(resp *kmsg.OffsetCommitResponse) string {
		return byPartition(resp.Topics[0].Partitions, func(p kmsg.OffsetCommitResponseTopicPartition) (int32, int16) { return p.Partition, p.ErrorCode })
	})
}

func (s *scene) forget(_ *actor, o options) call {
	topic := kmsg.OffsetDeleteRequestTopic{Topic: s.name}
	for _, p := range o.offsets() {
		topic.Partitions = append(topic.Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: p.Partition})
	}
	req := &kmsg.OffsetDeleteRequest{Group: s.name, Topics: []kmsg.OffsetDeleteRequestTopic{topic}}
	return newCall(groupCoordinator, 0, req, func(resp *kmsg.OffsetDeleteResponse) string {
		return word(resp.ErrorCode) + " " + sentence(resp.Topics, func(t kmsg.OffsetDeleteResponseTopic) string {
			return byPartition(t.Partitions, func(p kmsg.OffsetDeleteResponseTopicPartition) (int32, int16) { return p.Partition, p.ErrorCode })
		})
	})
}

func (s *scene) fetch(_ *actor, o options) call {
	req := &kmsg.OffsetFetchRequest{Group: s.name, RequireStable: o["stable"] != "no", Groups: []kmsg.OffsetFetchRequestGroup{{Group: s.name, MemberEpoch: -1}}}
	if o["all"] == "" {
		req.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: s.name, Partitions: []int32{0, 1}}}
		req.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: s.name, Partitions: []int32{0, 1}}}
	}
	return newCall(groupCoordinator, 9, req, func(resp *kmsg.OffsetFetchResponse) string {
		said := make([]string, 2)
		say := func(p kmsg.OffsetFetchResponseTopicPartition) {
			if said[p.Partition] = word(p.ErrorCode); p.ErrorCode == 0 {
				said[p.Partition] = strings.TrimSuffix(fmt.Sprint(p.Offset, ":", *p.Metadata), ":")
			}
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				say(p)
			}
		}
		for _, g := range resp.Groups {
			if g.ErrorCode != 0 {
				return word(g.ErrorCode)
			}
			for _, t := range g.Topics {
				for _, p := range t.Partitions {
					say(kmsg.OffsetFetchResponseTopicPartition(p))
				}
			}
		}
		return strings.Join(said, " ")
	})
}

// version picks a request's version by the transaction version.
func (s *scene) version(tv1, tv2 int) int {
	if s.transactionVersion < 2 {
		return tv1
	}
	return tv2
}

func (s *scene) init(who *actor, o options) call {
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = &s.name, o.number("timeout", 60_000)
	if o["epoch"] == "mine" {
		req.ProducerID, req.ProducerEpoch = who.epoch.producerID, who.epoch.number
	}
	return newCall(transactionCoordinator, 5, req, func(resp *kmsg.InitProducerIDResponse) string {
		if resp.ErrorCode == 0 {
			who.epoch, who.sequence = epoch{resp.ProducerID, resp.ProducerEpoch}, 0
		}
		return word(resp.ErrorCode)
	})
}

func (s *scene) enlist(who *actor, _ options) call {
	req := &kmsg.AddOffsetsToTxnRequest{TransactionalID: s.name, Group: s.name, ProducerID: who.epoch.producerID, ProducerEpoch: who.epoch.number}
	return newCall(transactionCoordinator, 3, req, func(resp *kmsg.AddOffsetsToTxnResponse) string { return word(resp.ErrorCode) })
}

func (s *scene) stage(who *actor, o options) call {
	req := &kmsg.TxnOffsetCommitRequest{TransactionalID: s.name, Group: s.name, ProducerID: who.epoch.producerID, ProducerEpoch: who.epoch.number}
	req.MemberID, req.InstanceID, req.Generation = s.identity(who, o)
	req.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: s.name, Partitions: o.offsets()}}
	return newCall(groupCoordinator, s.version(4, 5), req, func(resp *kmsg.TxnOffsetCommitResponse) string {
		return byPartition(resp.Topics[0].Partitions, func(p kmsg.TxnOffsetCommitResponseTopicPartition) (int32, int16) { return p.Partition, p.ErrorCode })
	})
}

func (s *scene) add(who *actor, _ options) call {
	req := &kmsg.AddPartitionsToTxnRequest{TransactionalID: s.name, ProducerID: who.epoch.producerID, ProducerEpoch: who.epoch.number}
	req.Topics = []kmsg.AddPartitionsToTxnRequestTopic{{Topic: s.name, Partitions: []int32{0}}}
	return newCall(transactionCoordinator, 3, req, func(resp *kmsg.AddPartitionsToTxnResponse) string {
		return word(resp.Topics[0].Partitions[0].ErrorCode)
	})
}

// produceOne returns a request that writes a batch of one record to partition 0. The caller sets the batch's count and producer.
func produceOne(topic string, batch kmsg.RecordBatch) *kmsg.ProduceRequest {
	record := kmsg.Record{Length: 7, Value: []byte("v")}
	batch.Magic, batch.LastOffsetDelta, batch.Records = 2, batch.NumRecords-1, record.AppendTo(nil)
	batch.FirstTimestamp = time.Now().UnixMilli()
	batch.MaxTimestamp = batch.FirstTimestamp
	raw := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return &kmsg.ProduceRequest{Version: 12, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: raw}}},
	}}
}

func (s *scene) produce(who *actor, _ options) call {
	req := produceOne(s.name, kmsg.RecordBatch{
		NumRecords: 1, Attributes: transactionalBatch, ProducerID: who.epoch.producerID, ProducerEpoch: who.epoch.number, FirstSequence: who.sequence,
	})
	req.TransactionID = &s.name
	return newCall(partitionLeader, s.version(11, 12), req, func(resp *kmsg.ProduceResponse) string {
		code := resp.Topics[0].Partitions[0].ErrorCode
		if code == 0 {
			who.sequence++
		}
		return word(code)
	})
}

func (s *scene) end(who *actor, o options) call {
	req := &kmsg.EndTxnRequest{TransactionalID: s.name, ProducerID: who.epoch.producerID, ProducerEpoch: who.epoch.number, Commit: o["commit"] == "yes"}
	return newCall(transactionCoordinator, s.version(4, 5), req, func(resp *kmsg.EndTxnResponse) string {
		if resp.ErrorCode == 0 && resp.Version >= 5 && o["answer"] != "lost" {
			who.epoch, who.sequence = epoch{resp.ProducerID, resp.ProducerEpoch}, 0
		}
		return word(resp.ErrorCode)
	})
}

func (s *scene) transaction(*actor, options) call {
	req := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{s.name}}
	return newCall(transactionCoordinator, 0, req, func(resp *kmsg.DescribeTransactionsResponse) string {
		return fmt.Sprint(resp.TransactionStates[0].State, " ", resp.TransactionStates[0].TimeoutMillis)
	})
}

// ends says the last stable offset and the high watermark of partition 0.
func (s *scene) ends(*actor, options) call {
	req, partition := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	req.IsolationLevel, req.Topics = 1, []kmsg.FetchRequestTopic{{Topic: s.name, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	return newCall(partitionLeader, 12, req, func(resp *kmsg.FetchResponse) string {
		p := resp.Topics[0].Partitions[0]
		return fmt.Sprint(p.LastStableOffset, p.HighWatermark)
	})
}
