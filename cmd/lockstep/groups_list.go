package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// groupStates holds the states of classic groups, and then those that only the newer protocols have.
var groupStates = []string{"Empty", "PreparingRebalance", "CompletingRebalance", "Stable", "Dead", "Assigning", "Reconciling", "NotReady"}

// groupsPerRequest keeps requests small on a cluster with very many groups.
const groupsPerRequest = 500

type groupFilter struct {
	states []string
	topic  string
}

type listedGroup struct {
	Group        string `json:"group"`
	State        string `json:"state"`
	Type         string `json:"type"`
	ProtocolType string `json:"protocol_type"`
}

type groupList []listedGroup

func (l groupList) writeText(w io.Writer) {
	groupsRow(w, "GROUP", "STATE", "TYPE", "PROTOCOL TYPE")
	for _, g := range l {
		groupsRow(w, g.Group, g.State, g.Type, g.ProtocolType)
	}
}

func (f *groupFilter) list(ctx context.Context, admin *kadm.Client, _ []string) (groupsAnswer, error) {
	var states []string
	for _, state := range f.states {
		i := slices.IndexFunc(groupStates, func(known string) bool { return strings.EqualFold(known, state) })
		if i < 0 {
			return nil, fmt.Errorf("--state %q: want one of %s", state, strings.Join(groupStates, ", "))
		}
		states = append(states, groupStates[i])
	}
	listed, err := admin.ListGroups(ctx, states...)
	if err != nil {
		return nil, fmt.Errorf("list groups: %w", err)
	}
	answer := groupList{}
	for ids := range slices.Chunk(listed.Groups(), groupsPerRequest) {
		if f.topic != "" {
			if ids, err = groupsUsing(ctx, admin, f.topic, ids); err != nil {
				return nil, err
			}
		}
		for _, id := range ids {
			answer = append(answer, listedGroup{id, listed[id].State, listed[id].GroupType, listed[id].ProtocolType})
		}
	}
	return answer, nil
}

func groupsUsing(ctx context.Context, admin *kadm.Client, topic string, ids []string) ([]string, error) {
	groups, err := describeMembership(ctx, admin, ids...)
	if err != nil {
		return nil, err
	}
	offsets := admin.FetchManyOffsets(ctx, ids...)
	reads := func(m groupMember) bool { return slices.Contains(m.Topics, topic) || len(m.Assignment[topic]) > 0 }
	var using []string
	for _, id := range ids {
		if err := offsets[id].Err; err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return nil, fmt.Errorf("fetch the offsets of group %q: %w", id, err)
		}
		if len(offsets[id].Fetched[topic]) > 0 || slices.ContainsFunc(groups[id].Members, reads) {
			using = append(using, id)
		}
	}
	return using, nil
}
