package translate_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lockstep-streams/lockstep/source/postgres/internal/catalog"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/pgoutput"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/position"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/record"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/translate"
)

type row [2]int

func (r row) values() (values record.Row) {
	for _, n := range r {
		values = append(values, pgoutput.Value{Is: pgoutput.Present, Text: []byte(strconv.Itoa(n))})
	}
	return values
}

func rowOf(texts record.Texts) (r row) {
	r[0], _ = strconv.Atoi(*texts["id"])
	r[1], _ = strconv.Atoi(*texts["n"])
	return r
}

// A history is a database of one table, a source that keeps crashing, and a reader of its topic.
type history struct {
	*rand.Rand
	shape catalog.Shape
	rows  []row
	log   [][]pgoutput.Message // transaction i commits at i+1

	stored map[string][]byte
	copies map[row]int // as the reader has them
}

// write commits a random transaction. Old rows are whole.
func (h *history) write() {
	var changes []pgoutput.Message
	for range 1 + h.IntN(6) {
		m := pgoutput.Message{Kind: pgoutput.Insert, Tables: []uint32{h.shape.OID}}
		next := row{h.IntN(12) - 6, h.IntN(2)}
		if len(h.rows) > 0 && h.IntN(5) < 3 {
			i := h.IntN(len(h.rows))
			if h.IntN(2) == 0 {
				next[0] = h.rows[i][0]
			}
			m.Kind, m.Old, m.OldIsWhole = pgoutput.Update, h.rows[i].values(), true
			h.rows = slices.Delete(h.rows, i, i+1)
		}
		taken := len(h.shape.Key) > 0 && slices.ContainsFunc(h.rows, func(r row) bool { return r[0] == next[0] })
		switch {
		case h.IntN(100) == 0:
			m, h.rows = pgoutput.Message{Kind: pgoutput.Truncate, Tables: m.Tables}, nil
		case m.Kind == pgoutput.Update && (taken || h.IntN(4) == 0):
			m.Kind = pgoutput.Delete
		case taken:
			continue
		default:
			m.New, h.rows = next.values(), append(h.rows, next)
		}
		changes = append(changes, m)
	}
	h.log = append(h.log, changes)
}

// commit lets the reader apply a batch. A row must be there to be changed, and a key must be free to be taken.
func (h *history) commit(b translate.Batch) error {
	for _, entry := range append(b.Entries, b.Position.Entry()) {
		h.stored[string(entry.Key)] = entry.Value
	}
	for _, r := range b.Records {
		v, err := record.Parse(r.Value)
		if err != nil {
			return err
		}
		if v.Op == record.Truncate {
			clear(h.copies)
		}
		if leavesOldToDelete := v.Op == record.Update && v.OldKey != nil; v.Old != nil && !leavesOldToDelete {
			if h.copies[rowOf(v.Old)]--; h.copies[rowOf(v.Old)] < 0 {
				return fmt.Errorf("there is no row for %s", r.Value)
			}
		}
		if v.Row != nil {
			added := rowOf(v.Row)
			if r.Key != nil && h.copies[row{added[0], 0}]+h.copies[row{added[0], 1}] > 0 {
				return fmt.Errorf("%s repeats a key", r.Value)
			}
			h.copies[added]++
		}
	}
	return nil
}

// run streams to the log's end, and reads the rest of the table. It commits at random, and crashes after so many steps.
func (h *history) run(steps int) error {
	state, err := position.Decode(h.stored)
	if err != nil {
		return err
	}
	t := translate.New(state.Position, slog.New(slog.DiscardHandler))
	if stored, found := state.ByTopic["t"]; found {
		t.Resume(stored, 1<<20)
	} else {
		t.Add(position.Table{Topic: "t", Partitions: 1, Shape: h.shape}, 1<<20, false)
	}
	table, columns := t.Tables[0], h.shape.Relation()
	table.LogsWholeRows, columns[0].Identifies, columns[1].Identifies = true, true, true
	goesOn := func(failed error) bool {
		if err = failed; err == nil && h.IntN(2) == 0 {
			err = h.commit(t.Cut())
		}
		steps--
		return err == nil && steps > 0
	}
	for i := max(int(state.LSN)-1, 0); i < len(h.log); i++ {
		at := pgoutput.LSN(i + 1)
		for _, m := range slices.Concat([]pgoutput.Message{
			{Kind: pgoutput.Begin, Transaction: pgoutput.Transaction{Commit: at}},
			{Kind: pgoutput.Describe, Relation: &pgoutput.Relation{OID: h.shape.OID, Columns: columns}},
		}, h.log[i], []pgoutput.Message{{Kind: pgoutput.Commit, Reached: at + 1}}) {
			if !goesOn(t.Take(&m)) {
				return err
			}
		}
	}
	if len(t.Unread()) > 0 {
		t.BeginReading(table, t.Position.LSN, 0)
		for _, r := range h.after(table.Cursor) {
			if !goesOn(t.Read(table, r.values())) {
				return err
			}
		}
		t.EndReading(table)
	}
	return h.commit(t.Cut())
}

// after does what the query of a snapshot does.
func (h *history) after(cursor position.Cursor) []row {
	ranker := position.OrderOf(h.shape).Ranker(h.shape.Relation())
	rank := func(r row) []byte { return ranker.Append(nil, r.values()) }
	rows := slices.DeleteFunc(slices.Clone(h.rows), func(r row) bool { return bytes.Compare(rank(r), cursor.Rank) < 0 })
	slices.SortFunc(rows, func(a, b row) int { return bytes.Compare(rank(a), rank(b)) })
	return rows[cursor.Copies:]
}

func TestRandomHistoriesWithCrashesGiveEachRowOnce(t *testing.T) {
	for seed := range uint64(300) {
		h := &history{Rand: rand.New(rand.NewPCG(seed, 0)), stored: map[string][]byte{}, copies: map[row]int{}}
		h.shape = catalog.Shape{OID: 1, Columns: []catalog.Column{{Name: "id", Type: []uint32{pgtype.Int4OID, pgtype.TextOID}[seed%2]}, {Name: "n"}}}
		if seed%3 > 0 {
			h.shape.Key = []string{"id"}
		}
		var err error
		for range 20 {
			h.write()
		}
		for round := 0; round < 15 && err == nil; round++ {
			h.write()
			steps := 1 + h.IntN(14)
			if round == 0 {
				steps += len(slices.Concat(h.log...)) + 3*len(h.log) - 10
			}
			err = h.run(steps)
		}
		if err == nil {
			err = h.run(1 << 20)
		}
		for _, r := range h.rows {
			h.copies[r]--
		}
		maps.DeleteFunc(h.copies, func(_ row, surplus int) bool { return surplus == 0 })
		if err != nil || len(h.copies) > 0 {
			t.Fatalf("seed %d: the reader's surplus is %v: %v", seed, h.copies, err)
		}
	}
}
