package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/pgtest"
)

// A pair is two schemas, of which mirror is to keep the second like the first.
type pair struct {
	t              *testing.T
	source, target *pgtest.Database
	job            string
	tables         []string
}

func (p pair) flags(more ...string) []string {
	return append([]string{"--job", p.job, "--source", p.source.URL, "--target", p.target.URL, "--tables", strings.Join(p.tables, ",")}, more...)
}

func (p pair) exec(db *pgtest.Database, sql string) {
	p.t.Helper()
	if _, err := db.Connect().Exec(p.t.Context(), sql); err != nil {
		p.t.Fatalf("%s: %v", sql, err)
	}
}

// compare lets PostgreSQL print both sides.
func (p pair) compare() error {
	for _, name := range p.tables {
		query := "SELECT t::text FROM " + quoteTable(name) + " t ORDER BY 1"
		if got, want := p.target.Query(query), p.source.Query(query); !slices.Equal(got, want) {
			return fmt.Errorf("the target's %s has %d rows and the source's %d; they start with\n%.200q\n%.200q", name, len(got), len(want), got[:min(3, len(got))], want[:min(3, len(want))])
		}
	}
	return nil
}

func TestAwkwardTablesAndChangesAreMirrored(t *testing.T) {
	server := pgtest.Start(t)
	cluster, program := kafkatest.Start(t), kafkatest.BuildAsReleased(t, ".")
	p := pair{t, server.Database(t), server.Database(t), cluster.Name("mirror"), []string{"Line Items", "log"}}
	both := func(sql string) { p.exec(p.source, sql); p.exec(p.target, sql) }
	both(`CREATE TABLE "Line Items" (shop text, id int GENERATED ALWAYS AS IDENTITY, "long text" text NOT NULL, code int UNIQUE, twice int GENERATED ALWAYS AS (code * 2) STORED, PRIMARY KEY (shop, id));
		ALTER TABLE "Line Items" ALTER "long text" SET STORAGE EXTERNAL;
		CREATE TABLE log (at timestamptz, amount numeric, flag bool, raw json, place point, photo bytea, tags text[], code char(3), wait interval, ratio real)`)
	const logRow = `('2026-03-29 02:30:00.5+02', %s, true, '[1,  2]', '(1,2)', '\x00', '{a,NULL}', 'a', '1 mon -3 days', 0.1)`
	catchUp := func() {
		t.Helper()
		if code := cluster.Worker(program, p.flags("--until-end")...).Wait(); code != 0 {
			t.Fatalf("mirror exited with %d", code)
		}
		if err := p.compare(); err != nil {
			t.Fatal(err)
		}
	}
	p.exec(p.source, `INSERT INTO "Line Items" OVERRIDING SYSTEM VALUE VALUES ('a', 1, repeat('x', 5000), 1), ('b''"', 2, '', 2);
		INSERT INTO log VALUES `+fmt.Sprintf(logRow+","+logRow+","+logRow, "1.0", "1.00", "1.00")+`; INSERT INTO log DEFAULT VALUES`)
	catchUp()

	both(`ALTER TABLE "Line Items" ADD note text DEFAULT 'none'`)
	p.exec(p.source, `UPDATE "Line Items" SET code = 3 WHERE id = 1; UPDATE "Line Items" SET shop = 'c' WHERE id = 1; UPDATE "Line Items" SET code = 1 WHERE id = 2;
		DELETE FROM log WHERE ctid = (SELECT max(ctid) FROM log WHERE flag); UPDATE log SET flag = false WHERE flag IS NULL`)
	catchUp()

	p.exec(p.source, `DELETE FROM "Line Items" WHERE id = 2; TRUNCATE log; INSERT INTO log (amount) VALUES ('NaN')`)
	catchUp()

	p.exec(p.target, `UPDATE log SET amount = 0`)
	if p.compare() == nil {
		t.Error("the comparison misses a changed value")
	}
}
