package postgres

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/lockstep-streams/lockstep/sink/internal/runner"
)

// Each case is one record, whose inserts are enough for a COPY of their own.
func copiesValuesExactly(r *rig) {
	r.URL += "&timezone=UTC"
	r.Query("CREATE DOMAIN price AS numeric(9,2)")
	var columns []string
	for i, c := range valueCases {
		columns = append(columns, fmt.Sprintf("c%d %s", i, c.column))
	}
	r.Query("CREATE TABLE kinds (id integer, sent text DEFAULT left(current_query(), 4), " + strings.Join(columns, ", ") + ")")
	d, err := openDatabase(r.URL, "", "", runner.Env{Log: r.config.Logger})
	if err != nil {
		r.t.Fatal(err)
	}
	defer d.pool.Close()
	for i, c := range valueCases {
		run := slices.Repeat([]Statement{Insert("kinds", Row{"id": i, fmt.Sprint("c", i): c.value})}, leastToCopy)
		err := d.transact(r.Context(), func(tx pgx.Tx) error { return d.newPreparer(tx).execute(r.Context(), []item{{Value: run}}) })
		got := r.Query(fmt.Sprintf(`SELECT DISTINCT sent || coalesce(c%d::text, 'null') FROM kinds WHERE id = %[1]d`, i))
		if c.want == refused && !isRecordsFault(err) || c.want != refused && !slices.Equal(got, []string{"COPY" + c.want}) {
			r.t.Errorf("%T %v into %s gave %q (%v), want %s", c.value, c.value, c.column, got, err, c.want)
		}
	}
}

func copiesOnlyIntoPlainTables(r *rig) {
	const columns = "(n int, sent text DEFAULT left(current_query(), 4))"
	setup := r.Connect()
	_, err := setup.Exec(r.Context(), strings.ReplaceAll(`
		CREATE TABLE plain COLUMNS;
		CREATE TABLE split COLUMNS PARTITION BY HASH (n); CREATE TABLE part PARTITION OF split FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		CREATE TABLE viewed COLUMNS; CREATE VIEW seen AS TABLE viewed;
		CREATE TABLE ruled COLUMNS; CREATE RULE r AS ON INSERT TO ruled DO ALSO NOTIFY ruled;
		CREATE TABLE watched COLUMNS; CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER t AFTER INSERT ON watched EXECUTE FUNCTION f()`, "COLUMNS", columns))
	if err != nil {
		r.t.Fatal(err)
	}
	tables, want := []string{"plain", "split", "seen", "ruled", "watched"}, []string{"COPY", "COPY", "INSE", "INSE", "INSE"}
	r.statements = func(rec record) ([]Statement, error) {
		return slices.Repeat([]Statement{Insert(rec.Value, Row{"n": 1})}, leastToCopy), nil
	}
	r.feed(0, tables...)
	r.expect()
	for i, table := range tables {
		if got := r.Query("SELECT sent FROM " + table); !slices.Equal(got, slices.Repeat(want[i:i+1], leastToCopy)) {
			r.t.Errorf("the rows of %s came by %q", table, got)
		}
	}

	// Two bad records among many good ones cost no others their rows.
	r.statements, r.config.DeadLetterErrors = insertValue, true
	good := numbers(500)
	r.feed(1, slices.Concat(good[:100], []string{"forbidden"}, good[100:], []string{"nul\x00"})...)
	r.expect(good...)
}
