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
