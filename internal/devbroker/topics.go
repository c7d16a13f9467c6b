package devbroker

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxNewPartitions is how many partitions one request may ask for. kfake would allocate any number.
const maxNewPartitions = 10_000

var (
	topicName         = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)
	tooManyPartitions = fmt.Sprintf("One request may ask for at most %d partitions.", maxNewPartitions)
)

// createTopics applies Kafka's rule for names, which kfake lacks, and the limit on partitions.
func (b *Broker) createTopics(req *kmsg.CreateTopicsRequest) (kmsg.Response, error) {
	var refused []kmsg.CreateTopicsResponseTopic
	room := maxNewPartitions
	req.Topics = slices.DeleteFunc(req.Topics, func(t kmsg.CreateTopicsRequestTopic) bool {
		answer := kmsg.NewCreateTopicsResponseTopic()
		answer.Topic = t.Topic
		switch partitions := max(1, int(t.NumPartitions), len(t.ReplicaAssignment)); {
		case !topicName.MatchString(t.Topic) || t.Topic == "." || t.Topic == "..":
			answer.ErrorCode, answer.ErrorMessage = kerr.InvalidTopicException.Code, new("A topic's name has 1 to 249 letters, digits, '.', '_' or '-'.")
		case partitions > room:
			answer.ErrorCode, answer.ErrorMessage = kerr.PolicyViolation.Code, &tooManyPartitions
		default:
			room -= partitions
			return false
		}
		refused = append(refused, answer)
		return true
	})
	resp, err := ask[*kmsg.CreateTopicsResponse](b.log, req)
	for _, t := range resp.Topics {
		for i := range t.Configs {
			t.Configs[i].Source = int8(kmsg.ConfigSourceDynamicTopicConfig) // Kafka's Java admin client fails on kfake's -1
		}
	}
	resp.Topics = append(resp.Topics, refused...)
	return resp, err
}

func (b *Broker) createPartitions(req *kmsg.CreatePartitionsRequest) (kmsg.Response, error) {
	var refused []kmsg.CreatePartitionsResponseTopic
	room := maxNewPartitions
	req.Topics = slices.DeleteFunc(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) bool {
		answer := kmsg.CreatePartitionsResponseTopic{Topic: t.Topic}
		switch {
		case t.Count > 0 && b.log.hasPartition(t.Topic, t.Count-1):
			answer.ErrorCode, answer.ErrorMessage = kerr.InvalidPartitions.Code, new(fmt.Sprintf("The topic already has %d partitions or more.", t.Count))
		case int(t.Count) > room:
			answer.ErrorCode, answer.ErrorMessage = kerr.PolicyViolation.Code, &tooManyPartitions
		default:
			room -= max(0, int(t.Count))
			return false
		}
		refused = append(refused, answer)
		return true
	})
	resp, err := ask[*kmsg.CreatePartitionsResponse](b.log, req)
	resp.Topics = append(resp.Topics, refused...)
	return resp, err
}

// describeTopics turns two null lists into empty ones: Kafka's Java admin client fails on null.
func (b *Broker) describeTopics(req *kmsg.DescribeTopicPartitionsRequest) (kmsg.Response, error) {
	resp, err := ask[*kmsg.DescribeTopicPartitionsResponse](b.log, req)
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			t.Partitions[i].EligibleLeaderReplicas, t.Partitions[i].LastKnownELR = []int32{}, []int32{}
		}
	}
	return resp, err
}

func (b *Broker) deleteTopics(req *kmsg.DeleteTopicsRequest) (kmsg.Response, error) {
	resp, err := ask[*kmsg.DeleteTopicsResponse](b.log, req)
	for _, t := range resp.Topics {
		if t.ErrorCode == 0 && t.Topic != nil {
			b.groups.forgetTopic(*t.Topic)
		}
	}
	return resp, err
}

// deleteRecords gives Kafka's answers where kfake's differ: a topic that is only compacted
// cannot be cut, and cutting below the log's start is no error.
func (b *Broker) deleteRecords(req *kmsg.DeleteRecordsRequest) (kmsg.Response, error) {
	var refused []kmsg.DeleteRecordsResponseTopic
	req.Topics = slices.DeleteFunc(req.Topics, func(t kmsg.DeleteRecordsRequestTopic) bool {
		if b.log.allowsDeletion(t.Topic) {
			return false
		}
		answer := kmsg.DeleteRecordsResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			answer.Partitions = append(answer.Partitions, kmsg.DeleteRecordsResponseTopicPartition{Partition: p.Partition, LowWatermark: -1, ErrorCode: kerr.PolicyViolation.Code})
		}
		refused = append(refused, answer)
		return true
	})
	for _, t := range req.Topics {
		for i, p := range t.Partitions {
			if info := b.log.cluster.PartitionInfo(t.Topic, p.Partition); info != nil && p.Offset >= 0 {
				t.Partitions[i].Offset = max(p.Offset, info.LogStartOffset)
			}
		}
	}
	resp, err := ask[*kmsg.DeleteRecordsResponse](b.log, req)
	resp.Topics = append(resp.Topics, refused...)
	return resp, err
}

func (l *recordLog) allowsDeletion(topic string) bool {
	info := l.cluster.TopicInfo(topic)
	return info == nil || info.Configs["cleanup.policy"] == nil || strings.Contains(*info.Configs["cleanup.policy"], "delete")
}
