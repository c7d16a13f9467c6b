package postgres

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

type cents int64

func (c cents) NumericValue() (pgtype.Numeric, error) {
	return pgtype.Numeric{Int: big.NewInt(int64(c)), Exp: -2, Valid: true}, nil
}

const refused = "refused"

var (
	noon    = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)
	inParis = noon.In(time.FixedZone("", 3600))
)

// valueCases give a column's type, a value, what the column then holds, and the words of a warning.
var valueCases = []struct {
	column        string
	value         any
	want, warning string
}{
	{"numeric", big.NewRat(1999, 100), "19.99", ""},
	{"numeric", *big.NewRat(-1, 8), "-0.125", ""},
	{"numeric", (*big.Rat)(nil), "null", ""},
	{"numeric", big.NewRat(1, 3), refused, ""},
	{"numeric", new(big.Int).Lsh(big.NewInt(1), 70), "1180591620717411303424", ""},
	{"numeric", big.NewFloat(19.99), "19.99", ""},
	{"numeric", float32(19.99), "19.99", ""},
	{"numeric", uint64(math.MaxUint64), "18446744073709551615", ""},
	{"numeric", math.NaN(), "NaN", ""},
	{"numeric(9,2)", 19.99, "19.99", ""},
	{"numeric(9,2)", "19.9900", "19.99", ""},
	{"numeric(9,2)", cents(1999), "19.99", ""},
	{"numeric(9,1)", cents(1999), refused, ""},
	{"numeric(9,2)", 19.999, refused, ""},
	{"numeric(9,2)", "19.999", refused, ""},
	{"numeric(9,2)", json.Number("1e-3"), refused, ""},
	{"numeric(9,2)", big.NewRat(19999, 1000), refused, ""},
	{"numeric(9,2)", 1e9, refused, ""},
	{"numeric(9,-2)", 1200, "1200", ""},
	{"numeric(9,-2)", 1250, refused, ""},
	{"price", big.NewRat(1999, 100), "19.99", ""},
	{"price", 19.999, refused, ""},
	{"price[]", []*big.Rat{big.NewRat(1, 2), nil}, "{0.50,NULL}", ""},
	{"numeric(9,2)[]", []float64{1, 19.999}, refused, ""},
	{"money", 19.99, "$19.99", ""},
	{"money", 19.999, refused, ""},

	{"bigint", 2.9, refused, ""},
	{"bigint", new(2.9), refused, ""},
	{"bigint", sql.NullFloat64{Float64: 2.9, Valid: true}, refused, ""},
	{"bigint", sql.NullFloat64{}, "null", ""},
	{"bigint", pgtype.Float8{Float64: 2.9, Valid: true}, refused, ""},
	{"bigint", &pgtype.Float8{Float64: 2.9, Valid: true}, refused, ""},
	{"bigint", 3.0, "3", ""},
	{"bigint", float64(1 << 62), "4611686018427387904", ""},
	{"bigint", float64(1 << 63), refused, ""},
	{"bigint", math.NaN(), refused, ""},
	{"bigint", uint64(1 << 63), refused, ""},
	{"bigint", big.NewRat(6, 2), "3", ""},
	{"bigint", time.Second, "1000000000", "nanoseconds"},
	{"smallint", 40000, refused, ""},
	{"integer[]", []float64{1, 2.9}, refused, ""},
	{"integer[]", [][]float64{{1, 2}, {3, 4}}, "{{1,2},{3,4}}", ""},
	{"integer[]", [][]float64{{1, 2}, {3}}, refused, ""},
	{"integer[]", []any{1, 2.0, nil}, "{1,2,NULL}", ""},
	{"integer[]", []int{1, 2}, "{1,2}", ""},

	{"real", 19.99, "19.99", ""},
	{"real", float64(float32(19.99)), "19.99", ""},
	{"real", 1234567.89, refused, ""},
	{"real", 1e300, refused, ""},
	{"real", 1e-300, refused, ""},
	{"real", 1<<24 + 1, refused, ""},
	{"double precision", math.Pi, "3.141592653589793", ""},
	{"double precision", int64(1<<53 + 1), refused, ""},
	{"double precision", "0.10000000000000001", "0.1", ""},
	{"double precision", big.NewRat(1999, 100), "19.99", ""},
	{"double precision", "9.999999999999999e+22", "9.999999999999999e+22", ""},
	{"double precision", "-Infinity", "-Infinity", ""},

	{"time", 90 * time.Minute, "01:30:00", ""},
	{"time", new(1500 * time.Millisecond), "00:00:01.5", ""},
	{"time", 25 * time.Hour, refused, ""},
	{"time", -time.Second, refused, ""},
	{"time", 5400000, refused, ""},
	{"time", noon, "12:00:00", "the date"},
	{"time[]", []time.Duration{time.Hour}, "{01:00:00}", ""},
	{"interval", 90 * time.Minute, "01:30:00", ""},
	{"interval", 90, refused, ""},
	{"interval", 1500 * time.Nanosecond, "00:00:00.000001", "finer than 1µs"},
	{"interval hour", 90 * time.Minute, "01:00:00", "finer than 1h"},
	{"interval day", 48 * time.Hour, refused, ""},
	{"timestamptz", inParis.Add(time.Microsecond), "2026-01-31 12:00:00.000001+00", ""},
	{"timestamptz", noon.Add(1), "2026-01-31 12:00:00+00", "finer than 1µs"},
	{"timestamptz", noon.UnixMilli(), refused, ""},
	{"timestamptz(0)", noon.Add(time.Millisecond), "2026-01-31 12:00:00+00", "finer than 1s"},
	{"timestamp", noon, "2026-01-31 12:00:00", ""},
	{"timestamp", inParis, "2026-01-31 13:00:00", "the zone"},
	{"timestamp", inParis.Format(time.RFC3339), "2026-01-31 13:00:00", "the zone"},
	{"date", noon.Truncate(day), "2026-01-31", ""},
	{"date", noon, "2026-01-31", "the time of day"},

	{"uuid", []byte("0123456789abcdef"), "30313233-3435-3637-3839-616263646566", ""},
	{"uuid", []byte("30313233-3435-3637-3839-616263646566"), refused, ""},
	{"varchar(3)", "äöü", "äöü", ""},
	{"varchar(3)", "abc ", refused, ""},
	{"varchar(3)[]", `{abc,"d,e",NULL}`, `{abc,"d,e",NULL}`, ""},
	{"bytea", `\x005c`, `\x005c`, ""},
	{"bytea", []byte{0, '\\'}, `\x005c`, ""},
	{"jsonb", `{"a":"\n"}`, `{"a": "\n"}`, ""},
	{"jsonb", map[string]int{"a": 1}, `{"a": 1}`, ""},
	{"int4range", "[1,5)", "[1,5)", ""},
	{"money", "$1,234.50", "$1,234.50", ""},
	{"bigint", "2.9", refused, ""},
	{"boolean", "t", "true", ""},
	{"timestamptz", "infinity", "infinity", ""},
	{"text", "\\N\t\\.\r\n", "\\N\t\\.\r\n", ""},
	{"text", "", "", ""},
	{"name", strings.Repeat("x", 64), refused, ""},
	{`"char"`, "ab", refused, ""},
}

func landsValuesExactly(r *rig) {
	r.URL += "&timezone=UTC"
	r.Query("CREATE DOMAIN price AS numeric(9,2)")
	var columns []string
	var statements []Statement
	for i, c := range valueCases {
		columns = append(columns, fmt.Sprintf("c%d %s", i, c.column))
		statements = append(statements, Insert("kinds", Row{"id": i, fmt.Sprint("c", i): c.value}))
	}
	r.Query("CREATE TABLE kinds (id integer, " + strings.Join(columns, ", ") + ")")
	r.Query("CREATE TABLE totals (total numeric(9,2), count bigint, unit price)")
	statements = append(statements,
		SQL("INSERT INTO totals (total) VALUES ($1)", big.NewRat(1999, 100)),
		SQL("INSERT INTO totals (count) VALUES ($1)", 2.9),
		SQL("INSERT INTO totals (count) VALUES (@n)", pgx.NamedArgs{"n": 2.9}),
		SQL("INSERT INTO totals (unit) VALUES ($1)", 0.125),
		SQL("INSERT INTO totals (count) VALUES (round(@n::numeric))", pgx.NamedArgs{"n": 2.9}),
		SQL("INSERT INTO totals (count) VALUES (4); INSERT INTO totals (count) VALUES (5)"),
		SQL("UPDATE totals SET total = total + $1", 0.001),
	)
	r.statements = func(rec record) ([]Statement, error) { return statements[rec.Offset : rec.Offset+1], nil }
	r.config.DeadLetterErrors = true
	r.feed(0, numbers(len(statements))...)
	r.expect()

	log := r.log.String()
	for i, c := range valueCases {
		got := r.Query(fmt.Sprintf(`SELECT coalesce(c%d::text, 'null') FROM kinds WHERE id = %[1]d
			UNION ALL SELECT '%s' FROM lockstep_dead_letters WHERE record_offset = %[1]d`, i, refused))
		_, warning, _ := strings.Cut(log, fmt.Sprintf(`column \"c%d\"`, i))
		warning, _, _ = strings.Cut(warning, "\n")
		if len(got) != 1 || got[0] != c.want || !strings.Contains(warning, c.warning) || (warning == "") != (c.warning == "") {
			r.t.Errorf("%T %v into %s gave %q and the warning %q, want %s and %q", c.value, c.value, c.column, got, warning, c.want, c.warning)
		}
	}
	if got := r.Query("SELECT concat(total, count, unit) FROM totals ORDER BY 1"); fmt.Sprint(got) != "[19.99 3 4 5]" {
		r.t.Errorf("the statements in SQL left %q", got)
	}
	if strings.Contains(log, "in: INSERT") || !strings.Contains(log, `$1 if it goes into column \"total\" (numeric(9,2)), in: UPDATE`) {
		r.t.Errorf("want a warning about the UPDATE alone in:\n%s", log)
	}
}
