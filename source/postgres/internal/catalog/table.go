package catalog

import (
	"context"
	_ "embed" // for the query
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/lockstep-streams/lockstep/internal/failure"
)

//go:embed tables.sql
var tablesQuery string

// Table is what the catalog says of a table now.
type Table struct {
	Shape
	Name           string   `json:"name"` // with its schema, and quoted
	Filtered       bool     `json:"filtered"`
	Readable       bool     `json:"readable"`
	RowSecurity    bool     `json:"row_security"`
	PublishedUnder string   `json:"published_under"` // a table of which it is a partition
	Members        []Member `json:"members"`
}

// Member is the table itself, or one of its leaf partitions.
type Member struct {
	OID          uint32   `json:"oid"`
	Name         string   `json:"name"`
	Logged       bool     `json:"logged"`
	Identity     string   `json:"identity"` // relreplident
	Key          []string `json:"key"`
	BornAttached string   `json:"born_attached"` // the transaction that created it, if that also attached it
}

const fullIdentity, noIdentity = "f", "n"

// Find describes the tables that have these names in SQL. It refuses any that cannot be followed.
func (db *DB) Find(ctx context.Context, names []string, publication string) ([]Table, error) {
	oids, err := collect[uint32](ctx, db, `SELECT coalesce(to_regclass(name)::oid, 0) FROM unnest($1::text[]) WITH ORDINALITY n(name, place) ORDER BY place`, names)
	if err != nil {
		return nil, fmt.Errorf("looking up the tables %q: %w", names, err)
	}
	found, err := db.Describe(ctx, oids, publication)
	if err != nil {
		return nil, err
	}
	var tables []Table
	for i, oid := range oids {
		table, exists := found[oid]
		if !exists {
			return nil, failure.Refuse(`table %s does not exist: name it as in SQL, such as sales.orders or "Orders", or take it off the source's list`, names[i])
		}
		if slices.Index(oids, oid) < i {
			return nil, failure.Refuse("table %s is listed twice", table.Name)
		}
		if err := table.check(db.role(), publication); err != nil {
			return nil, err
		}
		tables = append(tables, table)
	}
	return tables, nil
}

// Describe leaves out the tables that do not exist.
func (db *DB) Describe(ctx context.Context, oids []uint32, publication string) (map[uint32]Table, error) {
	tables, err := collect[Table](ctx, db, tablesQuery, oids, publication)
	if err != nil {
		return nil, fmt.Errorf("reading the tables' definitions: %w", err)
	}
	found := map[uint32]Table{}
	for _, table := range tables {
		found[table.OID] = table
	}
	return found, nil
}

func (t Table) check(role, publication string) error {
	for _, m := range t.Members {
		if !m.Logged {
			return failure.Refuse("the changes of %s are not in PostgreSQL's log, since it is a view, or a foreign, temporary or unlogged table", m.Name)
		}
	}
	for _, name := range t.Key {
		if !slices.ContainsFunc(t.Columns, func(c Column) bool { return c.Name == name }) {
			return failure.Refuse("the key of %s has the generated column %q, which PostgreSQL does not publish: choose another key with ALTER TABLE %[1]s REPLICA IDENTITY USING INDEX", t.Name, name)
		}
	}
	switch {
	case len(t.Columns) == 0:
		return failure.Refuse("table %s has no column to publish", t.Name)
	case !t.Readable:
		return failure.Refuse("role %s may not read %s: run GRANT SELECT ON %[2]s TO %[1]s", role, t.Name)
	case t.RowSecurity:
		return failure.Refuse("row security would hide rows of %s from role %s: run ALTER ROLE %[2]s BYPASSRLS", t.Name, role)
	case t.PublishedUnder != "":
		return failure.Refuse("the changes of %s are published as those of %s, of which it is a partition: list only one of them, and have only that in publication %s", t.Name, t.PublishedUnder, publication)
	case t.Filtered:
		return failure.Refuse("publication %s has only some rows or columns of %s: run ALTER PUBLICATION %[1]s DROP TABLE %[2]s, and then ADD TABLE", publication, t.Name)
	}
	return nil
}

// Unidentified lists the members whose updates and deletes would not say which row they mean. Once a table without
// a replica identity is published, PostgreSQL refuses those statements, so each needs REPLICA IDENTITY FULL first.
func (t Table) Unidentified() (members []Member) {
	for _, m := range t.Members {
		byKey := m.HasIdentity() && slices.Equal(m.Key, t.Key)
		if m.Identity != fullIdentity && !byKey {
			members = append(members, m)
		}
	}
	return members
}

// HasIdentity reports whether the member's rows are identified by some key.
func (m Member) HasIdentity() bool { return m.Identity != noIdentity && len(m.Key) > 0 }

// LogsWholeRows reports whether an old row that the stream calls whole is so. For a partitioned table the stream goes
// by the root, while each partition logs what it likes.
func (t Table) LogsWholeRows() bool {
	return !t.Partitioned || !slices.ContainsFunc(t.Members, func(m Member) bool { return m.Identity != fullIdentity })
}

// Only names the table for SELECT and LOCK: with its partitions, but without tables that inherit from it.
func (t Table) Only() string {
	if t.Partitioned {
		return t.Name
	}
	return "ONLY " + t.Name
}

// CameWithRows reports whether a new partition may have rows that were never published as the table's, or have lost some that were.
func (db *DB) CameWithRows(ctx context.Context, t Table, part Part) (bool, error) {
	if truncatedOrRewritten := part.File != part.OID; truncatedOrRewritten {
		return true, nil
	}
	m := t.Members[slices.IndexFunc(t.Members, func(m Member) bool { return m.OID == part.OID })]
	found, err := one[bool](ctx, db, `SELECT EXISTS (SELECT FROM ONLY `+m.Name+` WHERE $1 IN ('', xmin::text))`, m.BornAttached)
	if InState(err, insufficientPrivilege) {
		return m.BornAttached == "", nil // A grant on the root does not cover its partitions.
	}
	return found, err
}

func (db *DB) role() string { return pgx.Identifier{db.conn.Config().User}.Sanitize() }
