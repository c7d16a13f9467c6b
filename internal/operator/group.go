package operator

import (
	"bytes"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// A grouping runs in two stages. The first works out a row's group and its share, which has one part for each
// column, and sends the group's task the share that the row had and the one that it has. The second keeps a state for
// each group and column.

// AppendPart adds a column's part to a share.
func AppendPart(share, part []byte) []byte { return kbin.AppendVarintBytes(share, part) }

// appendParts is AppendPart for several.
func appendParts(dst []byte, parts [][]byte) []byte {
	for _, part := range parts {
		dst = AppendPart(dst, part)
	}
	return dst
}

// packParts is appendParts into the call's room.
func packParts(c *task.Call, parts ...[]byte) []byte {
	size := 0
	for _, part := range parts {
		size += binary.MaxVarintLen32 + len(part)
	}
	return appendParts(c.Room(size), parts)
}

// Exchange is the message that takes one share out of a group and puts another in. Either may be nil.
func Exchange(c *task.Call, old, share []byte) []byte { return packParts(c, old, share) }

// Members remembers each row's group and share. So exactly what was added is taken out, even if a release has since
// changed the functions that compute it.
type Members struct {
	table *graph.Table
	send  Send
}

// NewMembers declares the table.
func NewMembers(job *graph.Builder, stage *graph.Stage, name string, send Send) *Members {
	return &Members{job.Table(stage, name, "members", "group and share"), send}
}

// Set moves a row into a group, or out of all if that is nil. If isNew is set, the key had no row.
func (m *Members) Set(c *task.Call, key, group, share []byte, isNew bool) {
	var oldGroup, old []byte
	if !isNew {
		if stored, found := c.Get(m.table, key); found {
			r := kbin.Reader{Src: c.Copy(stored)}
			oldGroup, old = r.VarintBytes(), r.VarintBytes()
		}
	}
	stays := group != nil && oldGroup != nil && bytes.Equal(group, oldGroup)
	if stays && bytes.Equal(old, share) {
		return
	}
	if oldGroup != nil && !stays {
		m.send(c, oldGroup, Exchange(c, old, nil))
		old = nil
	}
	if group == nil {
		c.Delete(m.table, key)
		return
	}
	c.Put(m.table, key, packParts(c, group, share))
	m.send(c, group, Exchange(c, old, share))
}

// Column returns a column's state after a part has been added to it, or removed if by is -1. An empty state is that
// of no rows.
type Column func(c *task.Call, index Index, state, part []byte, by int64) []byte

// Totals is what a group has come to.
type Totals struct {
	Rows   int64
	States [][]byte // by column
	// OnlyRowsChanged says that the group was there before the last exchange, and that its states are as they were.
	OnlyRowsChanged bool
}

// Groups is the second stage.
type Groups struct {
	table   *graph.Table // by group: the number of its rows, and each column's state
	index   *graph.Table // see [Index]
	columns []Column
	removes bool
}

// NewGroups declares the tables.
func NewGroups(job *graph.Builder, stage *graph.Stage, name string, columns []Column, removes bool) *Groups {
	return &Groups{job.Table(stage, name, "totals", "totals"), job.Table(stage, name, "index", "counts").KeyCounted(), columns, removes}
}

// Receive takes an [Exchange], and returns the group's totals.
func (g *Groups) Receive(c *task.Call, group, message []byte) Totals {
	totals, r := g.load(c, group), kbin.Reader{Src: message}
	old, share := kbin.Reader{Src: r.VarintBytes()}, kbin.Reader{Src: r.VarintBytes()}
	removes, adds := old.Src != nil, share.Src != nil
	totals.OnlyRowsChanged = totals.Rows > 0
	for i, column := range g.columns {
		var was, is []byte
		before := totals.States[i]
		if removes {
			was = old.VarintBytes()
		}
		if adds {
			is = share.VarintBytes()
		}
		if !old.Ok() || !share.Ok() || removes && adds && bytes.Equal(was, is) {
			continue
		}
		index := Index{table: g.index, group: group, column: int32(i), removes: g.removes}
		if adds {
			totals.States[i] = column(c, index, totals.States[i], is, +1)
		}
		if removes {
			totals.States[i] = column(c, index, totals.States[i], was, -1)
		}
		totals.OnlyRowsChanged = totals.OnlyRowsChanged && bytes.Equal(before, totals.States[i])
	}
	if adds {
		totals.Rows++
	}
	if removes {
		totals.Rows--
	}
	if !r.Ok() || !old.Ok() || !share.Ok() || totals.Rows < 0 {
		c.Fail(errFormat("a row on its way to a group"))
	}
	g.store(c, group, totals)
	return totals
}

func (g *Groups) load(c *task.Call, group []byte) Totals {
	totals := Totals{States: make([][]byte, len(g.columns))}
	stored, found := c.Get(g.table, group)
	if !found {
		return totals
	}
	r := kbin.Reader{Src: c.Copy(stored)}
	totals.Rows = r.Varlong()
	for i := range totals.States {
		totals.States[i] = r.VarintBytes()
	}
	if !r.Ok() {
		c.Fail(errFormat("the totals of a group"))
	}
	return totals
}

func (g *Groups) store(c *task.Call, group []byte, totals Totals) {
	if totals.Rows <= 0 {
		c.Delete(g.table, group)
		return
	}
	buffer := &c.Buffers().Value
	*buffer = appendParts(kbin.AppendVarlong((*buffer)[:0], totals.Rows), totals.States)
	c.Put(g.table, group, *buffer)
}
