package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
)

// A groupReport leaves what is not known nil.
type groupReport struct {
	Group       string           `json:"group"`
	State       string           `json:"state"`
	Assignor    string           `json:"assignor"`
	Coordinator int32            `json:"coordinator"`
	Generation  *int32           `json:"generation"`
	Lag         int64            `json:"lag"` // of the partitions whose lag is known
	Members     []groupMember    `json:"members"`
	Partitions  []groupPartition `json:"partitions"`
}

type groupPartition struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	Offset    *int64  `json:"offset"`
	End       *int64  `json:"end"`
	Lag       *int64  `json:"lag"`
	MemberID  *string `json:"member_id"`
}

func describeGroup(ctx context.Context, admin *kadm.Client, args []string) (groupsAnswer, error) {
	reports, err := describeMembership(ctx, admin, args[0])
	if err != nil {
		return nil, err
	}
	report, ok := reports[args[0]]
	if !ok {
		return nil, noSuchGroup(args[0])
	}
	offsets, err := admin.FetchOffsets(ctx, report.Group)
	if err = errors.Join(err, offsets.Error()); err != nil {
		return nil, fmt.Errorf("fetch the offsets of group %q: %w", report.Group, err)
	}
	return &report, report.addPartitions(ctx, admin, offsets)
}

// addPartitions lists those that are assigned or have an offset. Their ends are read after the offsets, or lag could come out negative.
func (r *groupReport) addPartitions(ctx context.Context, admin *kadm.Client, offsets kadm.OffsetResponses) error {
	type key struct {
		topic     string
		partition int32
	}
	partitions, owners := offsets.Partitions(), map[key]*string{}
	for _, m := range r.Members {
		for topic, assigned := range m.Assignment {
			for _, p := range assigned {
				partitions.Add(topic, p)
				owners[key{topic, p}] = &m.MemberID
			}
		}
	}
	r.Partitions = []groupPartition{}
	if len(partitions) == 0 {
		return nil // kadm would take no topics to mean all
	}
	ends, err := admin.ListEndOffsets(ctx, partitions.Topics()...)
	if shards, ok := errors.AsType[*kadm.ShardErrors](err); err != nil && (!ok || shards.AllFailed) {
		return fmt.Errorf("read the ends of group %q's topics: %w", r.Group, err)
	}
	for _, t := range partitions.Sorted() {
		for _, p := range t.Partitions {
			row := groupPartition{Topic: t.Topic, Partition: p, MemberID: owners[key{t.Topic, p}]}
			if o, ok := offsets.Lookup(t.Topic, p); ok && o.At >= 0 {
				row.Offset = &o.At
			}
			if end, ok := ends.Lookup(t.Topic, p); ok && end.Err == nil {
				row.End = &end.Offset
			}
			if row.Offset != nil && row.End != nil {
				row.Lag = new(max(0, *row.End-*row.Offset))
				r.Lag += *row.Lag
			}
			r.Partitions = append(r.Partitions, row)
		}
	}
	return nil
}

func (r *groupReport) writeText(w io.Writer) {
	groupsRow(w, "GROUP", "STATE", "ASSIGNOR", "GENERATION", "MEMBERS", "LAG")
	groupsRow(w, r.Group, r.State, r.Assignor, ifKnown(r.Generation), strconv.Itoa(len(r.Members)), ifKnown(&r.Lag))
	if len(r.Members) > 0 {
		fmt.Fprintln(w)
		groupsRow(w, "MEMBER", "INSTANCE", "CLIENT", "HOST", "PREVIOUS GENERATION", "PARTITIONS")
	}
	for _, m := range r.Members {
		held := 0
		for _, partitions := range m.Assignment {
			held += len(partitions)
		}
		groupsRow(w, m.MemberID, ifKnown(m.InstanceID), m.ClientID, m.Host, ifKnown(m.PreviousGeneration), strconv.Itoa(held))
	}
	if len(r.Partitions) > 0 {
		fmt.Fprintln(w)
		groupsRow(w, "TOPIC", "PARTITION", "OFFSET", "END", "LAG", "MEMBER")
	}
	for _, p := range r.Partitions {
		groupsRow(w, p.Topic, ifKnown(&p.Partition), ifKnown(p.Offset), ifKnown(p.End), ifKnown(p.Lag), ifKnown(p.MemberID))
	}
}

func ifKnown[T string | int32 | int64](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}
