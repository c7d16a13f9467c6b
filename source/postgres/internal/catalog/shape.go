package catalog

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/lockstep-streams/lockstep/source/postgres/internal/pgoutput"
)

// Shape is all about a table that can change its rows without a trace in the stream. It is stored in Kafka.
type Shape struct {
	OID         uint32   `json:"oid"`
	Partitioned bool     `json:"partitioned"`
	Columns     []Column `json:"columns"`  // without the generated ones, which PostgreSQL does not publish
	Numbered    int16    `json:"numbered"` // the highest number that a column has ever had
	Key         []string `json:"key"`
	Parts       []Part   `json:"parts"`     // the table itself, or its leaf partitions
	Published   string   `json:"published"` // empty if it is not; changes whenever the publication may have skipped something
}

// Column is one of a table.
type Column struct {
	Number  int16    `json:"number"`
	Name    string   `json:"name"`
	Type    uint32   `json:"type"`
	Altered string   `json:"altered"` // the transaction that last altered it
	Filled  bool     `json:"filled"`  // it was added with a default, which older rows have without storing it
	Labels  []string `json:"labels"`  // of an enum, each with its OID
}

// Part is a relation that stores rows.
type Part struct {
	OID      uint32 `json:"oid"`
	File     uint32 `json:"file"`     // changes when it is rewritten or truncated; zero if only the stream has shown the part
	Attached string `json:"attached"` // the transactions that made it a partition
}

// Equal reports whether nothing has changed.
func (s Shape) Equal(other Shape) bool { return reflect.DeepEqual(s, other) }

// Relation is how the stream describes a table of this shape.
func (s Shape) Relation() []pgoutput.Column {
	var columns []pgoutput.Column
	for _, c := range s.Columns {
		columns = append(columns, pgoutput.Column{Name: c.Name, Type: c.Type})
	}
	return columns
}

// Damage says how far what Kafka holds of a table has become wrong. A later one includes the earlier.
type Damage int

// The kinds of damage.
const (
	Intact      Damage = iota
	StaleValues        // every row is there, under its key, but some have old values
	StaleRows          // rows may be missing, or be left over
)

// Compare says what has happened to a table's rows between two shapes, and why. It leaves [NewParts] to the caller.
func Compare(old, now Shape) (Damage, string) {
	switch {
	case old.OID != now.OID:
		return StaleRows, "it was replaced by another of that name"
	case old.Published != now.Published:
		return StaleRows, "its publication was altered"
	case !slices.Equal(old.Key, now.Key):
		return StaleRows, "it has another key"
	}
	lostPart, rewritten := false, false
	for _, was := range old.Parts {
		is, found := now.Part(was.OID)
		lostPart = lostPart || !found || was.File != 0 && is.Attached != was.Attached
		rewritten = rewritten || was.File != 0 && is.File != was.File
	}
	changed := changedColumns(old, now, rewritten)
	if i := slices.IndexFunc(changed, func(name string) bool { return slices.Contains(now.Key, name) }); i >= 0 {
		return StaleRows, fmt.Sprintf("column %q of its key was altered", changed[i])
	}
	switch {
	case lostPart || rewritten && now.Partitioned:
		// PostgreSQL publishes no TRUNCATE of one partition, and that cannot be told from a rewrite.
		return StaleRows, "a partition was dropped, detached, truncated or rewritten"
	case len(changed) == 0:
		return Intact, ""
	case len(now.Key) == 0:
		return StaleRows, fmt.Sprintf("column %q was added with values, altered or dropped", changed[0])
	}
	return StaleValues, fmt.Sprintf("column %q was added with values, altered or dropped", changed[0])
}

// changedColumns names those in which existing rows may now have other values.
func changedColumns(old, now Shape, rewritten bool) (names []string) {
	for _, was := range old.Columns {
		is, found := now.column(was.Number)
		relabelled := slices.ContainsFunc(was.Labels, func(label string) bool { return !slices.Contains(is.Labels, label) })
		converted := rewritten && is.Altered != was.Altered // as by ALTER COLUMN ... USING
		if !found || is.Name != was.Name || is.Type != was.Type || relabelled || converted {
			names = append(names, was.Name)
		}
	}
	for _, is := range now.Columns {
		_, known := old.column(is.Number)
		wasGenerated := is.Number <= old.Numbered
		if !known && (is.Filled || rewritten || wasGenerated) {
			names = append(names, is.Name)
		}
	}
	return names
}

// NewParts lists the partitions that a table has gained. Each may have come with rows: see [DB.CameWithRows].
func NewParts(old, now Shape) (parts []Part) {
	for _, is := range now.Parts {
		if was, _ := old.Part(is.OID); was.File == 0 {
			parts = append(parts, is)
		}
	}
	return parts
}

// Part finds a part by its OID.
func (s Shape) Part(oid uint32) (Part, bool) {
	i, found := s.searchParts(oid)
	if !found {
		return Part{}, false
	}
	return s.Parts[i], true
}

// NotePart adds a partition that the stream has shown, so that [Compare] notices if it is gone before any look at the
// catalog. It reports whether the partition was unknown.
func (s *Shape) NotePart(oid uint32) bool {
	i, found := s.searchParts(oid)
	if !found {
		s.Parts = slices.Insert(slices.Clone(s.Parts), i, Part{OID: oid})
	}
	return !found
}

func (s Shape) searchParts(oid uint32) (int, bool) {
	return slices.BinarySearchFunc(s.Parts, oid, func(p Part, oid uint32) int { return cmp.Compare(p.OID, oid) })
}

func (s Shape) column(number int16) (Column, bool) {
	i, found := slices.BinarySearchFunc(s.Columns, number, func(c Column, number int16) int { return cmp.Compare(c.Number, number) })
	if !found {
		return Column{}, false
	}
	return s.Columns[i], true
}
