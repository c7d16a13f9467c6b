package catalog

import (
	"context"
	"fmt"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/failure"
)

// Every name of a publication or a slot in this package is made of lower-case letters, digits and underscores.

const publicationOptions = `(publish = 'insert, update, delete, truncate', publish_via_partition_root = true)`

// Publication returns the OID of the publication, or zero if there is none. It refuses one that leaves changes out.
func (db *DB) Publication(ctx context.Context, name string) (uint32, error) {
	type publication struct {
		OID   uint32 `json:"oid"`
		Whole bool   `json:"whole"`
		All   bool   `json:"all"`
	}
	p, err := one[publication](ctx, db, `SELECT json_build_object('oid', oid::int8, 'all', puballtables,
		'whole', pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot AND coalesce(to_jsonb(p) ->> 'pubgencols', 'n') = 'n')
		FROM pg_publication p WHERE pubname = $1`, name)
	switch {
	case err != nil:
		return 0, err
	case p.All:
		return 0, failure.Refuse("publication %s is FOR ALL TABLES, and must name its tables: run DROP PUBLICATION %[1]s", name)
	case p.OID != 0 && !p.Whole:
		return 0, failure.Refuse("publication %s has other options than the source needs: run ALTER PUBLICATION %[1]s SET %s", name, publicationOptions)
	}
	return p.OID, nil
}

// CreatePublication is the statement for an empty publication.
func CreatePublication(name string) string {
	return fmt.Sprintf("CREATE PUBLICATION %s WITH %s", name, publicationOptions)
}

// Publish lists the statements that the table still needs, in order.
func (t Table) Publish(publication string) (statements []string) {
	for _, m := range t.Unidentified() {
		statements = append(statements, fmt.Sprintf("ALTER TABLE %s REPLICA IDENTITY FULL", m.Name))
	}
	if t.Published == "" {
		statements = append(statements, fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE %s", publication, t.Only()))
	}
	return statements
}

// Alter runs statements one by one. If the role may not, the refusal lists those that are left.
func (db *DB) Alter(ctx context.Context, statements []string) error {
	for i, statement := range statements {
		err := db.exec(ctx, statement)
		if InState(err, insufficientPrivilege) {
			return failure.Refuse("role %s may not set the source up (%w): have a superuser run %s;", db.role(), err, strings.Join(statements[i:], "; "))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}
