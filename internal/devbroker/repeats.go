package devbroker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// dropRepeats keeps only the first mention of anything whose answer is much larger than its name, or
// a small request could ask for gigabytes. It reports whether the request is of such a kind.
func dropRepeats(body kmsg.Request) bool {
	switch req := body.(type) {
	case *kmsg.MetadataRequest:
		req.Topics = distinct(req.Topics, func(t kmsg.MetadataRequestTopic) string {
			if t.TopicID == [16]byte{} && t.Topic != nil {
				return *t.Topic
			}
			return string(t.TopicID[:])
		})
	case *kmsg.DescribeConfigsRequest:
		req.Resources = distinct(req.Resources, func(r kmsg.DescribeConfigsRequestResource) string {
			return r.ResourceType.String() + "/" + r.ResourceName
		})
	case *kmsg.DescribeGroupsRequest:
		req.Groups = distinct(req.Groups, itself)
	case *kmsg.DescribeTransactionsRequest:
		req.TransactionalIDs = distinct(req.TransactionalIDs, itself)
	case *kmsg.OffsetFetchRequest:
		dropRepeatedOffsets(req)
	default:
		return false
	}
	return true
}

// dropRepeatedOffsets lets a topic be named twice, with different partitions.
func dropRepeatedOffsets(req *kmsg.OffsetFetchRequest) {
	seen := map[string]map[int32]bool{}
	fresh := func(topic string, partitions []int32) []int32 {
		if seen[topic] == nil {
			seen[topic] = map[int32]bool{}
		}
		return unseen(partitions, itself, seen[topic])
	}
	for i, t := range req.Topics {
		req.Topics[i].Partitions = fresh(t.Topic, t.Partitions)
	}
	req.Groups = distinct(req.Groups, func(g kmsg.OffsetFetchRequestGroup) string { return g.Group })
	for _, g := range req.Groups {
		clear(seen)
		for i, t := range g.Topics {
			g.Topics[i].Partitions = fresh(t.Topic, t.Partitions)
		}
	}
}

func itself[T comparable](v T) T { return v }

func distinct[T any, K comparable](items []T, key func(T) K) []T {
	return unseen(items, key, map[K]bool{})
}

func unseen[T any, K comparable](items []T, key func(T) K, seen map[K]bool) []T {
	return slices.DeleteFunc(items, func(item T) bool {
		k := key(item)
		repeated := seen[k]
		seen[k] = true
		return repeated
	})
}
