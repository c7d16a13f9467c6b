package table

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"

	"github.com/lockstep-streams/lockstep/internal/testing/laketest"
)

func flattened[R any](row R) ([]byte, error) {
	schema, err := SchemaOf(reflect.TypeFor[R]())
	if err != nil {
		return nil, err
	}
	return schema.Append(nil, reflect.ValueOf(&row).Elem())
}

// write returns the path of a file with small pages and row groups.
func write[R any](t *testing.T, rows ...R) string {
	t.Helper()
	schema, err := SchemaOf(reflect.TypeFor[R]())
	if err != nil {
		t.Fatal(err)
	}
	file, err := os.Create(filepath.Join(t.TempDir(), "rows.parquet"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	w := schema.NewWriter(file, 32<<10)
	var block []byte
	for i := range rows {
		if block, err = schema.Append(block, reflect.ValueOf(&rows[i]).Elem()); err != nil {
			t.Fatal(err)
		}
		if len(block) > 2000 || i == len(rows)-1 {
			if err := w.Write(block); err != nil {
				t.Fatal(err)
			}
			clear(block) // The writer must not keep it.
			block = block[:0]
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Name()
}

type stamp time.Time

type Embedded struct{ Inlined int }

type everything struct {
	Yes bool
	I8  int8
	I64 int64
	U8  uint8
	U32 uint32
	U64 uint64
	F32 float32
	F64 float64
	Embedded
	Text    string `parquet:"it's a.b"`
	Skipped string `parquet:"-"`
	Blob    []byte
	Fixed   [2]byte
	ID      uuid.UUID
	Raw     json.RawMessage
	Address netip.Addr
	At      time.Time
	Zero    stamp
	Millis  time.Time   `parquet:",millis"`
	Day     time.Time   `parquet:",date"`
	Small   float64     `parquet:",decimal(9,2)"`
	Medium  json.Number `parquet:",decimal(18,4)"`
	Wide    *big.Rat    `parquet:",decimal(38,3)"`
	Huge    big.Int     `parquet:",decimal(38,0)"`
	Prices  []string    `parquet:",decimal(4,1)"`
	Null    *string
	Pair    [2]int16
	ByName  map[string]*struct{ N []int }
}

func TestDuckDBReadsEveryTypeAsItWasWritten(t *testing.T) {
	duck := laketest.StartDuckDB(t, nil)
	tokyo := time.FixedZone("", 9*3600)
	huge, _ := new(big.Int).SetString("-"+strings.Repeat("9", 38), 10)
	path := write(t, everything{
		Yes: true, I8: -128, I64: math.MinInt64, U8: 255, U32: math.MaxUint32, U64: math.MaxUint64, F32: 0.1, F64: math.Inf(-1), Embedded: Embedded{7},
		Text: "é\x00\n", Blob: []byte{0xff}, Fixed: [2]byte{'a', 'b'}, ID: uuid.MustParse("f0112233-4455-6677-8899-aabbccddeeff"),
		Raw: json.RawMessage(`{"a":1}`), Address: netip.MustParseAddr("::1"),
		At: time.Date(1969, 12, 31, 23, 59, 59, 999_999_000, time.UTC), Millis: time.Date(2026, 1, 31, 9, 0, 0, 1e6, tokyo), Day: time.Date(1960, 2, 29, 0, 0, 0, 0, tokyo),
		Small: -19.99, Medium: "1.5e3", Wide: big.NewRat(-1, 8), Huge: *huge, Prices: []string{"999.9", "-.50"},
		Pair: [2]int16{-1, 2}, ByName: map[string]*struct{ N []int }{"k": {N: []int{}}},
	})
	want := []string{
		"yes|BOOLEAN|true", "i8|TINYINT|-128", "i64|BIGINT|-9223372036854775808", "u8|UTINYINT|255", "u32|UINTEGER|4294967295",
		"u64|UBIGINT|18446744073709551615", "f32|FLOAT|0.1", "f64|DOUBLE|-inf", "inlined|BIGINT|7", "it's a.b|VARCHAR|é\x00\n",
		`blob|BLOB|\xFF`, "fixed|BLOB|ab", "id|UUID|f0112233-4455-6677-8899-aabbccddeeff", `raw|JSON|{"a":1}`, "address|VARCHAR|::1",
		"at|TIMESTAMP WITH TIME ZONE|1969-12-31 23:59:59.999999+00", "zero|TIMESTAMP WITH TIME ZONE|0001-01-01 00:00:00+00",
		"millis|TIMESTAMP WITH TIME ZONE|2026-01-31 00:00:00.001+00", "day|DATE|1960-02-29",
		"small|DECIMAL(9,2)|-19.99", "medium|DECIMAL(18,4)|1500.0000", "wide|DECIMAL(38,3)|-0.125", "huge|DECIMAL(38,0)|" + huge.String(),
		"prices|DECIMAL(4,1)[]|[999.9, -0.5]", "null|VARCHAR|NULL", "pair|SMALLINT[]|[-1, 2]", "byname|MAP(VARCHAR, STRUCT(n BIGINT[]))|{k={'n': []}}",
	}
	got, err := duck.Query("SELECT column_name, column_type FROM (DESCRIBE FROM '" + path + "')")
	values, valuesErr := duck.Query("FROM '" + path + "'")
	if err != nil || valuesErr != nil {
		t.Fatal(err, valuesErr)
	}
	for i, value := range strings.Split(values[0], "|") {
		got[i] += "|" + value
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

type nested struct {
	N     int                     `json:"n"`
	Lists [][]*int                `json:"lists"`
	Items []item                  `json:"items"`
	Maybe *item                   `json:"maybe"`
	ByKey map[string][]*item      `json:"by_key"`
	Maps  []map[string]*[1]string `json:"maps"`
}

type item struct {
	Name  *string `json:"name"`
	Flags []bool  `json:"flags"`
}

// fill gives a value random contents, in which nil, empty and full are all common.
func fill(v reflect.Value, random *rand.Rand) {
	size := random.IntN(4) - 1
	switch kind := v.Kind(); {
	case kind == reflect.Int:
		v.SetInt(random.Int64N(2000) - 1000)
	case kind == reflect.Bool:
		v.SetBool(size > 0)
	case kind == reflect.String:
		v.SetString(strings.Repeat(fmt.Sprint(random.IntN(100)), size+1))
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, random)
		}
	case kind == reflect.Array:
		fill(v.Index(0), random)
	case size < 0:
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), random)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), size, size))
		for i := range size {
			fill(v.Index(i), random)
		}
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for i := range size {
			element := reflect.New(v.Type().Elem()).Elem()
			fill(element, random)
			v.SetMapIndex(reflect.ValueOf(fmt.Sprint("k", i)), element)
		}
	}
}

func TestDuckDBReadsRandomNestedRowsAcrossPagesAndRowGroups(t *testing.T) {
	duck, random := laketest.StartDuckDB(t, nil), rand.New(rand.NewPCG(1, 2))
	want := make([]nested, 10_000)
	for i := range want {
		fill(reflect.ValueOf(&want[i]).Elem(), random)
	}
	path := write(t, want...)
	lines, err := duck.Query("SELECT to_json(t) FROM '" + path + "' t")
	if err != nil {
		t.Fatal(err)
	}
	var got []nested
	if err := json.Unmarshal([]byte("["+strings.Join(lines, ",")+"]"), &got); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(want, got) {
		t.Errorf("-want +got:\n%.3000s", cmp.Diff(want, got))
	}
	if groups, err := duck.Query("SELECT DISTINCT row_group_id FROM parquet_metadata('" + path + "')"); len(groups) < 3 {
		t.Errorf("the file has the row groups %v (%v), so a writer's memory has no bound", groups, err)
	}
}

func TestNanosecondsAreKeptIfAskedFor(t *testing.T) {
	at := time.Unix(-5, 1)
	rows, err := parquet.ReadFile[struct {
		At time.Time `parquet:"at,timestamp(nanosecond)"`
	}](write(t, struct {
		At time.Time `parquet:"at,nanos"`
	}{at}))
	if err != nil || !rows[0].At.Equal(at) {
		t.Errorf("read %v, %v", rows, err)
	}
}

type price[T any] struct {
	Price T `parquet:",decimal(5,2)"`
}

type plain[T any] struct{ Value T }

type tree struct{ Children []tree }

func errorOf[R any](row R) error {
	_, err := flattened(row)
	return err
}

func TestWhatDoesNotFitIsRefused(t *testing.T) {
	tenth := 0.1
	for i, c := range []struct {
		err  error
		want string
	}{
		{errorOf(price[string]{"19.999"}), `column "price" (decimal(5,2)) cannot hold 19.999 exactly`},
		{errorOf(price[float64]{tenth + 0.2}), "cannot hold 0.30000000000000004 exactly"},
		{errorOf(price[*big.Rat]{big.NewRat(1, 3)}), "cannot hold 1/3 exactly"},
		{errorOf(price[string]{"-1000"}), "too small for -1000"},
		{errorOf(price[float64]{math.NaN()}), "no decimal number"},
		{errorOf(price[string]{""}), "no decimal number"},
		{errorOf(price[string]{"0x10"}), "no decimal number"},
		{errorOf(price[string]{"1e999999"}), "no decimal number"},
		{errorOf(plain[[]string]{[]string{"\xff"}}), `column "value[]" (string) cannot hold "\xff", which is not UTF-8`},
		{errorOf(plain[map[string]int]{map[string]int{"\xff": 1}}), "not UTF-8"},
		{errorOf(plain[json.RawMessage]{json.RawMessage("{")}), "not JSON"},
		{errorOf(plain[time.Time]{time.Unix(0, 1)}), "truncate it"},
		{errorOf(plain[time.Time]{time.Date(300_000, 1, 1, 0, 0, 0, 0, time.UTC)}), "does not reach"},
		{errorOf(struct {
			At time.Time `parquet:",nanos"`
		}{}), "does not reach 0001-01-01"},
		{errorOf(struct {
			At time.Time `parquet:",date"`
		}{time.Unix(1, 0)}), "the time of day"},
		{errorOf[*plain[int]](nil), "nil pointer"},

		{errorOf(3), "must be a struct"},
		{errorOf(price[int64]{}), "int64 is none"},
		{errorOf(price[time.Time]{}), "a time takes the option"},
		{errorOf(plain[any]{}), "no type for interface"},
		{errorOf(plain[struct{ hidden int }]{}), "no type for struct"},
		{errorOf(plain[**int]{}), "two kinds of nil"},
		{errorOf(plain[map[float64]int]{}), "keys must be"},
		{errorOf(tree{}), "contains itself"},
		{errorOf(struct {
			ID    int
			Other int `json:"Id"`
		}{}), "two fields"},
		{errorOf(struct {
			N string `parquet:",decimal(39,0)"`
		}{}), "from 1 to 38"},
		{errorOf(struct {
			N string `parquet:",optional"`
		}{}), `does not take the option "optional"`},
	} {
		if !strings.Contains(fmt.Sprint(c.err), c.want) {
			t.Errorf("case %d: got %v, want %q", i, c.err, c.want)
		}
	}
}

func FuzzADecimalIsExactOrRefused(f *testing.F) {
	for _, text := range []string{"0", "-999.99", "1.", "+.5e1", "010", "12e-2", "1000"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		row, err := flattened(price[string]{text})
		if err != nil {
			return
		}
		cents := parquet.Int32.Value(row[len(row)-4:]).Int32()
		var want float64
		if _, err := fmt.Sscan(text, &want); err != nil || float64(cents)/100 != want {
			t.Errorf("%q became %d cents (%v)", text, cents, err)
		}
	})
}
