package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/text/encoding/unicode"

	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/termtext"
	"github.com/lockstep-streams/lockstep/internal/textfile"
)

// parsed reads text as lockstep produce does with these flags.
func parsed(text func() io.Reader, maxBytes int, args ...string) (records []*kgo.Record, err error) {
	var flags formatFlags
	cmd := new(cobra.Command)
	flags.register(cmd)
	if err := cmd.ParseFlags(args); err != nil {
		return nil, err
	}
	format, err := flags.finish(cmd.Flags().Arg(0))
	if err != nil {
		return nil, err
	}
	if format.maxBytes = maxBytes; format.isTable() {
		if err := format.survey(text()); err != nil {
			return nil, err
		}
	}
	err = format.scan(text(), func(r *kgo.Record) error {
		records = append(records, r)
		return nil
	})
	return records, err
}

// scanned returns each record as key=value.
func scanned(text string, args ...string) (shown []string, err error) {
	records, err := parsed(func() io.Reader { return iotest.OneByteReader(strings.NewReader(text)) }, 100_000, args...)
	for _, r := range records {
		shown = append(shown, fmt.Sprintf("%s=%s", r.Key, r.Value))
	}
	return shown, err
}

func TestLinesAsPeopleSaveThem(t *testing.T) {
	const a, b = `{"k":"Zo\u00eb","n":"€"}`, `{"k": -12.50}`
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(a + "\r\n" + b + "\r\n")
		return text
	}
	for name, text := range map[string]string{
		"plain":            a + "\n" + b + "\n",
		"no final newline": a + "\n" + b,
		"CRLF":             a + "\r\n" + b + "\r\n",
		"CR":               a + "\r" + b + "\r",
		"CR CR LF":         a + "\r\r\n" + b + "\r\r\n",
		"blank lines":      "\n" + a + "\n \t\r\n\n" + b + "\n\n",
		"marks":            "\ufeff" + a + "\n\ufeff" + b,
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
	} {
		got, err := scanned(text, "--key=k")
		if want := []string{"Zoë=" + a, "-12.50=" + b}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestABadLineIsNamed(t *testing.T) {
	const keyed = "--key=k"
	for _, test := range []struct {
		flag, line, want string
	}{
		{"--format=jsonl", `{"k":1`, "is not JSON"},
		{"--format=jsonl", `{"k":1}{"k":2}`, "is not JSON"},
		{"--text", "caf\xe9", "is not UTF-8"},
		{"--text", "a\x00b\x00", "is not UTF-8"},
		{"--text", strings.Repeat("x", 100_001), "is too large"},
		{"--text", strings.Repeat("x", 1<<20), "is too large"},
		{keyed, `{"k":"` + strings.Repeat("x", 60_000) + `"}`, "is too large"},
		{keyed, `{"k":1,}`, "is not JSON"},
		{keyed, `[1]`, "is not a JSON object"},
		{keyed, `null`, "is not a JSON object"},
		{keyed, `{"K":1}`, `has no field "k"`},
		{keyed, `{"k":null}`, `has "null" in field "k"`},
	} {
		_, err := scanned("{\"k\":1}\n\n"+test.line+"\n{\"k\":1}\n", test.flag)
		if !strings.HasPrefix(fmt.Sprint(err), "line 3 "+test.want) {
			t.Errorf("%.30q gave %v, want %q", test.line, err, test.want)
		}
	}
}

func TestAFailedReadIsNotABadRow(t *testing.T) {
	for name, text := range map[string]string{"x.jsonl": "1\n2", "x.json": "[1,2", "x.csv": "n\n1\n2"} {
		failing := func() io.Reader { return io.MultiReader(strings.NewReader(text), iotest.ErrReader(iotest.ErrTimeout)) }
		if got, err := parsed(failing, 100, name); !errors.Is(err, iotest.ErrTimeout) || len(got) > 1 {
			t.Errorf("%s: got %d records, %v", name, len(got), err)
		}
	}
}

func TestEachFormGivesItsRecords(t *testing.T) {
	for _, test := range []struct{ args, text, want string }{
		{"x.json --key=k", "\ufeff [\r\n {\"k\": 1.0,\r\n \"s\": \"a <b>\"},\n{\"k\":\"\"} ]\n", `1.0={"k":1.0,"s":"a <b>"} ={"k":""}`},
		{"x.json", "{\"a\": 1}\n[2]", `={"a": 1} =[2]`},
		{"x.jsonl", "[1]\n[2]", `=[1] =[2]`},
		{"--format=array", "[]", ``},
		{"--text", "a\nb\rc\r\n", "=a =b\rc"},
		{"--key=c.id", `{"c":{"id":7}}` + "\n" + `{"c":{"id":7},"c.id":8}`, `7={"c":{"id":7}} 8={"c":{"id":7},"c.id":8}`},
		{"--key=c --tombstones", `{"c":{"id": 7}}`, `{"id":7}=`},
		{"x.CSV --key=id", "id, cents ,paid\r\na,12345678901234567890,TRUE\r\n,,\r\n\"b,\"\"\n\", 1.50,\r\n",
			`a={"id":"a","cents":12345678901234567890,"paid":true} b,"` + "\n" + `={"id":"b,\"\n","cents":1.50,"paid":null}`},
		{"x.csv", "zip,note,\r01234,,\r10115,1984\r10116,a&b\r10117,c", `={"zip":"01234","note":""} ={"zip":"10115","note":"1984"} ={"zip":"10116","note":"a&b"} ={"zip":"10117","note":"c"}`},
		{"x.tsv --types=n=string,j=json --key=j.a", "n\tj\n1\t\"{\"\"a\"\": 2}\"", `2={"n":"1","j":{"a":2}}`},
		{"--format=csv --delimiter=|", "a|b\nx,y|2", `={"a":"x,y","b":2}`},
		{"x.csv", "\"a,\";b\nx,y;2.5", `={"a,":"x,y","b":2.5}`},
		{"x.csv", "a\tb\n\t x", `={"a":"","b":" x"}`},
		{"x.csv", "a, b, c\nx, \"y, z\", w", `={"a":"x","b":"y, z","c":"w"}`},
		{"--format=records", `{"key":{"base64":"YQ=="},"value":{"json":{"a": [1]}}}`, `a={"a":[1]}`},
	} {
		if got, err := scanned(test.text, strings.Fields(test.args)...); err != nil || strings.Join(got, " ") != test.want {
			t.Errorf("%s on %q gave %q, %v", test.args, test.text, got, err)
		}
	}
}

func TestARefusalNamesItsCause(t *testing.T) {
	endless := strings.Repeat("x", 1<<20)
	for _, test := range []struct{ args, text, want string }{
		{"", "[\n1\n]", "pass --format array"},
		{"--key=k", `[{"k":1}]`, "pass --format array"},
		{"", "id,cents\na,1", "pass --format csv"},
		{"", "id\tcents\na\t1", "pass --format tsv"},
		{"", "{\n\"a\":1\n}", "jq -c"},
		{"", "1\n2\r3", "end in CR"},
		{"x.json", "[1]\n[2]", "more text follows"},
		{"x.json", "[1,2", "not closed after element 2"},
		{"x.json", "[1,]", "element 2 is not JSON"},
		{"x.json", "[1,\"\xe9\"]", "element 2 is not UTF-8"},
		{"x.json", `["` + endless, "element 1 is too large"},
		{"--format=array", `{"rows":[]}`, "not a JSON array"},
		{"x.csv", "a;b\nx;1.250", `line 2 has "1.250" in column "b"`},
		{"x.csv", "Payments\na,b\n1,2", "line 2 has \"b\" in column 2"},
		{"x.csv", "a,b\n1,2\nTotal", "line 3 ends after column 1"},
		{"x.csv", "a,b\nx,y\n\ufeffa,b\nx,y", "line 3 repeats"},
		{"x.csv", "a,a\n1,2", `"a" twice`},
		{"x.csv", "x,125\ny,250", "add a row of names"},
		{"x.csv", "a\n1\nN/A\n3", `line 3 has "N/A" in column "a"`},
		{"x.csv", "a\n\"1,25\"", `line 2 has "1,25" in column "a"`},
		{"x.csv", "a\ncaf\xe9", "line 2 is not UTF-8"},
		{"x.csv", "a\n\"" + endless, "never closed"},
		{"x.csv --types=a=number", "a\nx", "whose type is number"},
		{"x.csv --types=b=number", "a\nx", `lacks the column "b"`},
		{"x.csv --key=id", "ID\nx", `no field "id" to be its key, only "ID"`},
		{"--key=a.b", `{"a":[1]}`, `no field "a.b"`},
		{"--key=a", `{"a":"\ud83d"}`, "half of a surrogate pair"},
		{"--timestamp=t", `{"t":1769860800}`, "give its unit"},
		{"--timestamp=t", `{"t":1769860800000000}`, "give its unit"},
		{"--timestamp=t", `{"t":"2026-01-31 12:00:00"}`, "with its zone"},
		{"--timestamp=t", `{"t":"0001-01-01T00:00:00Z"}`, "between 1970 and 2262"},
		{"--format=records", `{"key":"a"}`, `no "value"`},
		{"--format=records", `{"value":"a","kye":"b"}`, `unknown field "kye"`},
		{"--format=records", `{"value":{"cents":1}}`, `{"json":...}`},
		{"--format=records", `{"value":"","headers":[{"value":""}]}`, `no "key"`},
		{"--header=h=" + endless, "1", "line 1 is too large"},
		{"--tombstones", "1", "needs --key"},
		{"--format=xml", "", "unknown --format"},
	} {
		if _, err := scanned(test.text, strings.Fields(test.args)...); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%.40s on %.40q gave %v, want %q", test.args, test.text, err, test.want)
		}
	}
}

func TestTimestampsKeepTheirUnit(t *testing.T) {
	for field, format := range map[string]string{
		`1769860800123`: "", `"1769860800123"`: "", `"2026-01-31T13:00:00.123+01:00"`: "", `"2026-01-31 12:00:00.123Z"`: "",
		`"2026-01-31T13:00:00.123+0100"`: "", `"2026-01-31 07:00:00.123-05"`: "",
		`1769860800.123`: "s", `1769860800123000`: "us", `1.769860800123e18`: "ns", `"31/01/2026 12:00:00.123"`: "02/01/2006 15:04:05",
	} {
		if got, err := (timestampField{format: format}).parse([]byte(field)); err != nil || got.UnixMilli() != 1769860800123 {
			t.Errorf("%s as %q gave %v, %v", field, format, got, err)
		}
	}
}

func fuzzed(text []byte, args ...string) ([]*kgo.Record, error) {
	return parsed(func() io.Reader { return bytes.NewReader(text) }, 200, args...)
}

func FuzzKeyedLines(f *testing.F) {
	f.Add([]byte("\ufeff{\"k\": \"\"}\r\n\n{\"k\" :\t1e3 }"))
	f.Add([]byte("\xff\xfe{\x00}\x00"))
	f.Add([]byte(`{"k":{"k":"\ud83d\ude00"},"t":1769860800123}` + "\r" + `{"k":[],"t":"2026-01-31T12:00:00Z"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		records, _ := fuzzed(text, "--key=k")
		for _, r := range records {
			var fields jsonFields
			if err := json.Unmarshal(r.Value, &fields); err != nil || r.Key == nil || len(r.Key)+len(r.Value) > 200 {
				t.Fatalf("accepted key %q and value %q", r.Key, r.Value)
			}
			if want, _ := keyOf(fields["k"]); !bytes.Equal(r.Key, want) {
				t.Errorf("%q has the key %q, want %q", r.Value, r.Key, want)
			}
		}
		records, _ = fuzzed(text, "--key=k.k", "--timestamp=t")
		for _, r := range records {
			if r.Timestamp.UnixNano() < 0 {
				t.Errorf("%q has the time %v", r.Value, r.Timestamp)
			}
		}
	})
}

// FuzzArray compares with reading the whole array at once.
func FuzzArray(f *testing.F) {
	f.Add([]byte("[\r\n{\"a\": [1, \"]\"]}, null,\r-1e3]\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if !textfile.IsText(text) || len(text) > 200 || bytes.HasPrefix(text, []byte(textfile.ByteOrderMark)) {
			t.Skip()
		}
		var want []json.RawMessage
		isArray := json.Unmarshal(text, &want) == nil && want != nil
		records, err := fuzzed(text, "--format=array")
		same := func(r *kgo.Record, element json.RawMessage) bool { return bytes.Equal(r.Value, compactJSON(element)) }
		if isArray != (err == nil) || isArray && !slices.EqualFunc(records, want, same) {
			t.Errorf("got %d records and %v, want %q", len(records), err, want)
		}
	})
}

func FuzzCSV(f *testing.F) {
	f.Add([]byte("a,b,\r\n1,\"x\"\"\n\",\r\n,,\n 2.5,TRUE"), "cell")
	f.Fuzz(func(t *testing.T, text []byte, cell string) {
		records, _ := fuzzed(text, "x.csv")
		for _, r := range records {
			if err := json.Unmarshal(r.Value, new(jsonFields)); err != nil || !utf8.Valid(r.Value) {
				t.Errorf("made %q: %v", r.Value, err)
			}
		}
		// Text stays as it is, but for the CR of a CRLF, which encoding/csv drops.
		if !textfile.IsText([]byte(cell)) || len(cell) > 25 || strings.Contains(cell, "\r\n") {
			return
		}
		quoted := `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
		var got struct{ Text string }
		records, err := fuzzed([]byte("n,text\n1,"+quoted+"\n"), "x.csv", "--types=text=string")
		if err != nil || len(records) != 1 || json.Unmarshal(records[0].Value, &got) != nil || got.Text != cell {
			t.Errorf("%q became %q, %v", cell, got.Text, err)
		}
	})
}

func FuzzJSONRecord(f *testing.F) {
	f.Add([]byte("\xff"), []byte("\u202e\x7f\ufffd\\ud800<"), []byte(`{"value":{"base64":""},"timestamp":-1,"headers":[{"key":""}]}`))
	f.Fuzz(func(t *testing.T, key, value, line []byte) {
		_, _ = fuzzed(line, "--format=records")

		var printed bytes.Buffer
		printer := recordPrinter{json: true}
		printer.start(&printed)
		printer.print(fetch.Partition{}, &fetch.Record{Key: key, Value: value})
		_ = printer.out.Flush()
		shown := strings.TrimSuffix(printed.String(), "\n")
		records, err := parsed(func() io.Reader { return &printed }, len(key)+len(value), "--format=records")
		if err != nil || len(records) != 1 || !reflect.DeepEqual([][]byte{records[0].Key, records[0].Value}, [][]byte{key, value}) || termtext.Safe(shown) != shown {
			t.Errorf("%q and %q were printed as %q, and read with %v", key, value, shown, err)
		}
	})
}
