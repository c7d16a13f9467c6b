package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

func scanned(format lineFormat, in io.Reader) (records []string, err error) {
	format.maxBytes = 100_000
	err = format.scan(in, func(key, value []byte) error {
		records = append(records, fmt.Sprintf("%s=%s", key, value))
		return nil
	})
	return records, err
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
		"blank lines":      "\n" + a + "\n \t\r\n\n" + b + "\n\n",
		"marks":            "\ufeff" + a + "\n\ufeff" + b,
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
	} {
		got, err := scanned(lineFormat{keyField: "k"}, iotest.OneByteReader(strings.NewReader(text)))
		if want := []string{"Zoë=" + a, "-12.50=" + b}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestABadLineIsNamed(t *testing.T) {
	keyed := lineFormat{keyField: "k"}
	for _, test := range []struct {
		format     lineFormat
		line, want string
	}{
		{lineFormat{}, `{"k":1`, "is not JSON"},
		{lineFormat{}, `{"k":1}{"k":2}`, "is not JSON"},
		{lineFormat{text: true}, "caf\xe9", "is not UTF-8"},
		{lineFormat{text: true}, "a\x00b\x00", "is not UTF-8"},
		{lineFormat{text: true}, strings.Repeat("x", 100_001), "is too large"},
		{lineFormat{text: true}, strings.Repeat("x", 1<<20), "is too large"},
		{keyed, `{"k":"` + strings.Repeat("x", 60_000) + `"}`, "is too large"},
		{keyed, `{"k":1,}`, "is not JSON"},
		{keyed, `[1]`, "is not a JSON object"},
		{keyed, `null`, "is not a JSON object"},
		{keyed, `{"K":1}`, `has no field "k"`},
		{keyed, `{"k":null}`, `has "null" in field "k"`},
	} {
		_, err := scanned(test.format, strings.NewReader("{\"k\":1}\n\n"+test.line+"\n{\"k\":1}\n"))
		if !strings.HasPrefix(fmt.Sprint(err), "line 3 "+test.want) {
			t.Errorf("%.30q gave %v, want %q", test.line, err, test.want)
		}
	}
}

func TestAFailedReadIsNotABadLine(t *testing.T) {
	in := io.MultiReader(strings.NewReader("1\n2"), iotest.ErrReader(iotest.ErrTimeout))
	if got, err := scanned(lineFormat{}, in); fmt.Sprint(err) != "timeout" || slices.Contains(got, "=2") {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzKeyedLines(f *testing.F) {
	f.Add([]byte("\ufeff{\"k\": \"\"}\r\n\n{\"k\" :\t1e3 }"))
	f.Add([]byte("\xff\xfe{\x00}\x00"))
	f.Fuzz(func(t *testing.T, text []byte) {
		_ = lineFormat{keyField: "k", maxBytes: 200}.scan(bytes.NewReader(text), func(key, value []byte) error {
			if key == nil || !json.Valid(value) || len(key)+len(value) > 200 {
				t.Errorf("accepted key %q and value %q", key, value)
			}
			return nil
		})
	})
}
