package postgres_test

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/source/postgres"
)

type typed struct {
	ID      int64
	Flag    bool
	Small   int16
	Price   *big.Rat
	Exact   json.Number
	Ratio   float32
	Huge    float64
	Note    sql.NullString
	Code    string
	Photo   []byte
	Born    time.Time
	Placed  time.Time
	Paid    time.Time
	Slot    time.Duration
	Wait    time.Duration
	Token   uuid.UUID
	Host    netip.Addr
	Profile struct{ VIP bool }
	Raw     json.RawMessage
	Tags    []*string
	Scores  []int
	Mood    string
	Absent  *int
}

// The snapshot and the stream must agree, whatever the role has set.
func commonTypes(l *lab) {
	l.options.URL += "&timezone=Asia/Tokyo&datestyle=German&intervalstyle=iso_8601&bytea_output=escape&extra_float_digits=-5"
	l.exec(`CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE t (id bigint PRIMARY KEY, flag bool, small smallint, price numeric(30,2), exact numeric, ratio real,
		huge float8, note text, code char(3), photo bytea, born date, placed timestamp, paid timestamptz, slot time, wait interval, token uuid, host inet,
		profile jsonb, raw json, tags text[], scores int[], mood mood, absent int, span int4range, place point, cash money, bits varbit, odd float8, long interval)`)
	const insert = `INSERT INTO t VALUES (%d, true, -32768, 99999999999999999999.99, 1.50, 0.1, 1e23, 'Zoë "Z"', 'a', '\x00ff', '1969-12-31',
		'2026-03-29 02:30:00.123456', '2026-03-29 02:30:00.5+02', '23:59:59.999999', '-1 day 2 hours', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '127.0.0.1',
		'{"vip": true}', '[1,  2]', ARRAY['a,b', NULL, 'NULL', '"'], '{}', 'calm', NULL, '[1,5)', '(1,2)', 12.5, '101', 'NaN', '1 year')`
	for _, id := range []int64{math.MinInt64, math.MaxInt64} {
		l.exec(fmt.Sprintf(insert, id))
		l.catchUp("t")
	}
	l.requireOps("t", "[insert:1 read:1]")
	l.requireEqual("t")

	price, _ := new(big.Rat).SetString("99999999999999999999.99")
	want := typed{
		Flag: true, Small: -32768, Price: price, Exact: "1.50", Ratio: 0.1, Huge: 1e23, Note: sql.NullString{String: `Zoë "Z"`, Valid: true}, Code: "a  ",
		Photo: []byte{0, 255}, Born: time.Date(1969, 12, 31, 0, 0, 0, 0, time.UTC), Placed: time.Date(2026, 3, 29, 2, 30, 0, 123456000, time.UTC),
		Paid: time.Date(2026, 3, 29, 0, 30, 0, 5e8, time.UTC), Slot: 24*time.Hour - time.Microsecond, Wait: -22 * time.Hour,
		Token: uuid.MustParse("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"), Host: netip.MustParseAddr("127.0.0.1"), Profile: struct{ VIP bool }{true},
		Raw: json.RawMessage(`[1,  2]`), Tags: []*string{new("a,b"), nil, new("NULL"), new(`"`)}, Scores: []int{}, Mood: "calm",
	}
	keys, changes := postgres.NewTable[int64, typed]("t", "t").Topic().Codecs()
	for _, r := range l.Read(l.topic("t")) {
		want.ID = must(keys.Decode(r.Key))
		got := must(changes.Decode(r.Value))
		again := must(changes.Decode(must(changes.Append(nil, got))))
		if !reflect.DeepEqual(got.Row, want) || !reflect.DeepEqual(again, got) {
			l.t.Errorf("got\n%+v\nand then\n%+v\nwant\n%+v", got.Row, again.Row, want)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func readColumn[T any](value string) string {
	_, changes := postgres.NewTable[int, struct{ C T }]("t", "t").Topic().Codecs()
	c, err := changes.Decode([]byte(`{"v":1,"op":"read","row":{"c":` + value + `}}`))
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint("= ", c.Row.C)
}

func TestNoColumnIsMisreadInSilence(t *testing.T) {
	const misfit = "does not fit"
	for _, c := range [][2]string{
		{readColumn[int](`20.00`), "= 20"},
		{readColumn[int](`19.99`), misfit},
		{readColumn[int8](`128`), misfit},
		{readColumn[uint](`-1`), misfit},
		{readColumn[int](`null`), "needs a pointer"},
		{readColumn[string](`null`), "needs a pointer"},
		{readColumn[float64](`19.990`), "= 19.99"},
		{readColumn[float64](`9.999999999999999e+22`), "= 1e+23"},
		{readColumn[float64](`"-Infinity"`), "= -Inf"},
		{readColumn[float64](`9007199254740993`), misfit},
		{readColumn[float64](`1e-400`), misfit},
		{readColumn[float32](`1234567.89`), misfit},
		{readColumn[bool](`1`), misfit},
		{readColumn[*big.Rat](`"NaN"`), "cannot unmarshal"},
		{readColumn[[]byte](`"text"`), "no bytea"},
		{readColumn[time.Time](`"infinity"`), misfit},
		{readColumn[time.Time](`"0044-03-15 BC"`), misfit},
		{readColumn[sql.NullTime](`"2026-01-02"`), "= {2026-01-02 00:00:00 +0000 UTC true}"},
		{readColumn[time.Duration](`"3 days"`), "= 72h"},
		{readColumn[time.Duration](`"-00:00:00.5"`), "= -500ms"},
		{readColumn[time.Duration](`"1 mon 00:00:01"`), misfit},
		{readColumn[time.Duration](`"200000 days"`), misfit},
		{readColumn[time.Duration](`"10:00:00+02"`), misfit},
		{readColumn[time.Duration](`5`), misfit},
		{readColumn[[]int](`"{1,NULL}"`), "element 2"},
		{readColumn[[]int](`"{{1},{2}}"`), misfit},
		{readColumn[[]int](`"[0:1]={1,2}"`), misfit},
		{readColumn[[]int](`"[1, 2]"`), "= [1 2]"},
		{readColumn[map[string]any](`"{\"n\": 9007199254740993}"`), "9007199254740993"},
		{readColumn[struct{ A int }](`"(1,2)"`), "not JSON"},
		{readColumn[chan int](`1`), "no column can be read"},
	} {
		if !strings.Contains(c[0], c[1]) {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestAMissingColumnMustBeOptional(t *testing.T) {
	const value = `{"v":1,"op":"read","row":{"id":1}}`
	_, strict := postgres.NewTable[int, struct{ Note *string }]("t", "t").Topic().Codecs()
	if _, err := strict.Decode([]byte(value)); err == nil || !strings.Contains(err.Error(), `db:"note,optional"`) {
		t.Errorf("got %v", err)
	}
	_, lax := postgres.NewTable[int, struct {
		Note *string `db:"note,optional"`
	}]("t", "t").Topic().Codecs()
	must(lax.Decode([]byte(value)))
	if _, err := lax.Decode([]byte(`{"v":2,"op":{}}`)); !codec.IsMisconfigured(err) {
		t.Errorf("a newer format gives %v", err)
	}
}

func readKey[K any](text string) string {
	keys, _ := postgres.NewTable[K, postgres.Row]("t", "t").Topic().Codecs()
	key, err := keys.Decode([]byte(text))
	return fmt.Sprint(key, " ", err)
}

func TestAKeyKeepsItsBytes(t *testing.T) {
	const item, lossy = `{"line":"2","order":"a\nb"}`, "does not keep all of the key"
	type whole struct {
		Order string
		Line  int
	}
	for _, c := range [][2]string{
		{readKey[int64]("-7"), "-7 <nil>"},
		{readKey[struct{ ID int }]("7"), "{7} <nil>"},
		{readKey[uuid.UUID]("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"), "a11 <nil>"},
		{readKey[whole](item), "{a\nb 2} <nil>"},
		{readKey[string](item), item + " <nil>"},
		{readKey[int](item), "is no int"},
		{readKey[whole](`{"line":"2","order":"a","shop":"1"}`), lossy},
		{readKey[float64]("1.50"), lossy},
		{readKey[time.Time]("2026-01-02"), lossy},
	} {
		if !strings.Contains(c[0], c[1]) {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func FuzzChangesReadBack(f *testing.F) {
	f.Add([]byte(`{"v":1,"op":"update","lsn":"0/1","xid":7,"time":"2026-01-02T03:04:05Z","key":["id"],"row":{"id":1,"tags":"{a,NULL}","wait":"1 day","n":1.5},"unchanged":["long"],"old_key":{"id":2}}`))
	type row struct {
		ID   int
		Tags []*string      `db:"tags,optional"`
		Wait *time.Duration `db:"wait,optional"`
		N    *float32       `db:"n,optional"`
	}
	_, changes := postgres.NewTable[int, row]("t", "t").Topic().Codecs()
	f.Fuzz(func(t *testing.T, raw []byte) {
		c, err := changes.Decode(raw)
		if err != nil {
			return
		}
		first, err := changes.Append(nil, c)
		if err != nil {
			return
		}
		again, err := changes.Decode(first)
		if err != nil {
			t.Fatalf("%s: %v", first, err)
		}
		if again.Op != c.Op || c.Op == postgres.Insert && len(c.Unchanged) == 0 && !reflect.DeepEqual(again.Row.Wait, c.Row.Wait) {
			t.Fatalf("%s reads back as %+v", first, again)
		}
	})
}
