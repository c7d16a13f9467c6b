package postgres

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestInsertQuotesNamesAndBindsValues(t *testing.T) {
	s := Insert(`my schema.a"; DROP TABLE b; --.c`, Row{`z"`: "'); --", "$1": nil})
	if want := `INSERT INTO "my schema"."a""; DROP TABLE b; --.c" ("$1", "z""") VALUES ($1, $2)`; s.sql != want || s.err != nil || !cmp.Equal(s.args, []any{nil, "'); --"}) {
		t.Errorf("made %+v, want %s", s, want)
	}
	for _, name := range []string{"", "a\x00b", "\xff", strings.Repeat("x", maxIdentifier+1)} {
		if Insert(name, nil).err == nil || Insert("t", Row{name: 1}).err == nil {
			t.Errorf("%q passed for a name", name)
		}
	}
}

func TestRowsOfOneSizeKeepTheirOwnColumns(t *testing.T) {
	const start = `INSERT INTO "t" `
	for _, c := range []struct {
		made Statement
		sql  string
		args []any
	}{
		{Upsert("t", Row{"k": 1}, Row{"k": 2}), start + `("k") OVERRIDING SYSTEM VALUE VALUES ($1) ON CONFLICT ("k") DO NOTHING`, []any{1}},
		{Upsert("t", Row{"k": 1}, Row{"a": 2}), start + `("k", "a") OVERRIDING SYSTEM VALUE VALUES ($1, $2) ON CONFLICT ("k") DO UPDATE SET "a" = excluded."a"`, []any{1, 2}},
		{Upsert("t", Row{"a": 1}, Row{"k": 2}), start + `("a", "k") OVERRIDING SYSTEM VALUE VALUES ($1, $2) ON CONFLICT ("a") DO UPDATE SET "k" = excluded."k"`, []any{1, 2}},
		{Insert("t", Row{"a": 1}), start + `("a") VALUES ($1)`, []any{1}},
		{Insert("t", Row{"b": 2}), start + `("b") VALUES ($1)`, []any{2}},
		{Delete("t", Row{"b": 2, "a": 1}), `DELETE FROM "t" WHERE "a" = $1 AND "b" = $2`, []any{1, 2}},
	} {
		if c.made.sql != c.sql || !cmp.Equal(c.made.args, c.args) {
			t.Errorf("made %s with %v, want %s with %v", c.made.sql, c.made.args, c.sql, c.args)
		}
	}
	if Delete("t", nil).err == nil {
		t.Error("a delete without a key passed")
	}
}
