package processor

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/operator"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/internal/stored"
)

// Groups is rows of K and V, divided into groups with keys of G. Declare what to know of each group, with [Count],
// [Sum], [Min], [Max], [CountDistinct], [Top] and [Reduce], and then make a view of that with [Select].
//
// Each row sends its group only what those columns need. The groups have a stage of their own, with their name.
// A release cannot add or change a column: give the groups a new name, and over a view they start with all its rows.
type Groups[G, K, V any] struct {
	grouping
	keys codec.Codec[G]
	link *link
	// shares return each column's part of a row. A failure sticks to the call.
	shares []func(*Tx, K, V) []byte
}

// grouping is the part of [Groups] that has no types.
type grouping struct {
	job      *graph.Builder
	name     string
	types    *stored.Types
	removes  bool // a row may leave its group
	columns  []operator.Column
	kinds    []string
	selected bool
	counted  bool // a column shows the number of rows
}

func newGroups[K, V, G any](from place, name string, keys codec.Codec[G], removes bool) *Groups[G, K, V] {
	job := from.in.job
	g := &Groups[G, K, V]{grouping: grouping{job: job, name: name, removes: removes}, keys: keys}
	g.link = newLink(from, stage{job, job.Stage(name)}, name)
	keyedBy(g.link, keys)
	g.types = recordKeys(job, &g.link.input.Types, name, keys)
	g.link.input.Types = groupingTypes{&g.grouping}
	job.Last(func() {
		if !g.selected {
			job.Refuse(fmt.Errorf("nothing is done with the groups %q: call Select", name))
		}
	})
	return g
}

// groupingTypes implements [graph.Types]. Both stages record the columns, so that neither reads one's bytes as another's.
type groupingTypes struct{ *grouping }

func (g groupingTypes) Follow(recorded string) (next string, changes []string, err error) {
	columns := "(" + strings.Join(g.kinds, ", ") + ") of a stream"
	if g.removes {
		columns = "(" + strings.Join(g.kinds, ", ") + ") of a view"
	}
	was, types, _ := strings.Cut(recorded, "\n")
	if recorded != "" && was != columns {
		return "", nil, fmt.Errorf("the groups %q have stored the columns %s, and this build has %s: roll back, or give them a new name and call job.Retire(%[1]q)", g.name, was, columns)
	}
	next, changes, err = g.types.Follow(types)
	return columns + "\n" + next, changes, err
}

func (g groupingTypes) Tags() bool { return g.types.Tags() }

// usualShare is room for a few columns. A larger share goes to the heap.
const usualShare = 512

func (g *Groups[G, K, V]) share(tx *Tx, key K, row V) []byte {
	share := tx.call.Room(usualShare)
	for _, part := range g.shares {
		share = operator.AppendPart(share, part(tx, key, row))
	}
	return share
}

// GroupBy divides a view's rows into groups. A row that is deleted, or moves, is taken out of its group again, and one
// that changes within its group moves that group's row in one step.
func GroupBy[K, V, G any](v *View[K, V], name string, keys codec.Codec[G], group func(K, V) G) *Groups[G, K, V] {
	g := newGroups[K, V](v.place, name, keys, true)
	members := operator.NewMembers(g.job, v.in.spec, name, g.link.send)
	v.follow(name, "fill", func(tx *Tx, u update[K, V]) {
		var rawGroup, share []byte
		if u.raw != nil {
			share = g.share(tx, u.key, u.value)
			rawGroup, _ = encodeKey(tx, keys, group(u.key, u.value), name) // A failure has failed the call.
		}
		members.Set(tx.call, u.rawKey, rawGroup, share, u.isNew)
	})
	return g
}

// GroupStream is [GroupBy] for a stream, with no window: each record is a row that stays for ever. A tombstone counts
// in no group. A record without a key is dead-lettered if its group or a column would depend on that.
func GroupStream[K, V, G any](s *Stream[K, V], name string, keys codec.Codec[G], group func(K, V) G) *Groups[G, K, V] {
	g := newGroups[K, V](s.place, name, keys, false)
	standIn, what := newStandIn[K, V](), "its group or a column of "+name
	s.feed(func(_ context.Context, tx *Tx, r Record[K, V]) error {
		if r.Tombstone {
			return nil
		}
		share := g.share(tx, r.Key, r.Value)
		rawGroup, ok := encodeKey(tx, keys, group(r.Key, r.Value), name)
		if ok && r.NullKey {
			rawGroup = tx.call.Copy(rawGroup)
			err := standIn.check(r, what, func(other Record[K, V]) bool {
				otherGroup, err := keys.Append(nil, group(other.Key, other.Value))
				return err == nil && bytes.Equal(otherGroup, rawGroup) && bytes.Equal(g.share(tx, other.Key, other.Value), share)
			})
			if err != nil {
				return err
			}
		}
		if ok {
			g.link.send(tx.call, rawGroup, operator.Exchange(tx.call, nil, share))
		}
		return nil
	})
	return g
}

// Group is one group as it now stands, for [Column.Of]. It is valid until the function that was given it returns.
type Group struct {
	tx     *Tx
	of     *grouping
	totals operator.Totals
}

// Select is the view that has, for each group, the row that f makes of its columns. It has the groups' name. A group
// whose last row goes is deleted from it.
func Select[G, K, V, A any](groups *Groups[G, K, V], values codec.Codec[A], f func(key G, g Group) A) *View[G, A] {
	name, l := groups.name, groups.link
	groups.selected = true
	out := newView(l.arrival.then("select", name), name, "", "view", groups.keys, values)
	state := operator.NewGroups(groups.job, out.in.spec, name, groups.columns, groups.removes)
	l.receive = func(tx *Tx, rawKey, message []byte) {
		totals := state.Receive(tx.call, rawKey, message)
		key, _ := decodeStored(tx, groups.keys, rawKey, name)
		switch {
		case tx.call.Failed():
		case totals.Rows == 0:
			out.set(tx, update[G, A]{key: key, rawKey: rawKey}, 0)
		case totals.OnlyRowsChanged && !groups.counted: // So the row would come out the same.
		default:
			out.put(tx, key, rawKey, f(key, Group{tx, &groups.grouping, totals}))
		}
	}
	return out
}
