package jsonform_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/apipb"

	"github.com/lockstep-streams/lockstep/internal/jsonform"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/codec/protobuf"
)

type account struct {
	Name  string         `json:"name"`
	Cents int64          `json:"cents"`
	Level int8           `json:"level,omitempty"`
	Pair  [2]int         `json:"pair,omitzero"`
	Note  *string        `json:"note,omitempty"`
	Tags  map[string]int `json:"tags,omitempty"`
}

type visit struct {
	Site string
	At   time.Time
}

type reading struct{ Value float64 }

// secret has a field that JSON does not see.
type secret struct{ hidden string }

// secrets panics at an empty value, and is unavailable for the value "down".
type secrets struct{}

func (secrets) Append(dst []byte, s secret) ([]byte, error) { return append(dst, s.hidden...), nil }

func (secrets) Decode(src []byte) (secret, error) {
	if _ = src[0]; string(src) == "down" {
		return secret{}, codec.Unavailable(errors.New("no answer"))
	}
	return secret{string(src)}, nil
}

var (
	accounts = jsonform.Values(codec.JSON[account]())
	texts    = jsonform.Keys(codec.String)
	numbers  = jsonform.Keys(codec.Int64)
	visits   = jsonform.Keys(codec.Tuple[visit]())
	methods  = jsonform.Values(protobuf.Codec[*apipb.Method]())
	upgraded = jsonform.Values(codec.Upgrade(2, codec.Int64, codec.JSON[account](), func(cents int64) (account, error) { return account{Cents: cents}, nil }))
)

func TestWhatIsWrittenIsShown(t *testing.T) {
	for _, c := range []struct {
		form       jsonform.Form
		text, want string
	}{
		{accounts, " {\r\n\"cents\": 9007199254740993, \"name\": \"<é>\", \"note\": null}", `{"name":"<é>","cents":9007199254740993}`},
		{accounts, `{"tags":{"a":1,"A":2}}`, `{"name":"","cents":0,"tags":{"A":2,"a":1}}`},
		{upgraded, `{"cents":1}`, `{"name":"","cents":1}`},
		{texts, `""`, `""`},
		{texts, `"\ud83d\ude00\u0000\\ud83d"`, `"😀\u0000\\ud83d"`},
		{numbers, `-9223372036854775808`, `-9223372036854775808`},
		{jsonform.Keys(codec.Bytes), `"/wA="`, `"/wA="`},
		{visits, `{"Site":"a","At":"2026-01-31T13:00:00+01:00"}`, `{"Site":"a","At":"2026-01-31T12:00:00Z"}`},
		{jsonform.Values(protobuf.Codec[*apipb.Mixin]()), `{"name":"n"}`, `{"name":"n","root":""}`},
	} {
		encoded, err := c.form.Parse([]byte(c.text))
		if err != nil || encoded == nil {
			t.Errorf("%s: %q, %v", c.text, encoded, err)
			continue
		}
		if shown, err := c.form.Show(encoded); string(shown.JSON) != c.want || shown.Bytes != nil || err != nil {
			t.Errorf("%s is shown as %s with the bytes %q, %v", c.text, shown.JSON, shown.Bytes, err)
		}
	}
}

func TestJSONThatSaysMoreThanItsTypeHoldsIsRefused(t *testing.T) {
	for _, c := range []struct {
		form       jsonform.Form
		text, want string
	}{
		{accounts, `{"cent":1}`, `unknown field "cent"`},
		{upgraded, `{"cent":1}`, `unknown field "cent"`},
		{methods, `{"nam":"x"}`, `unknown field "nam"`},
		{accounts, `{"cents":1,"cents":2}`, `"cents" twice`},
		{accounts, `{"cents":1,"Cents":2}`, `twice`},
		{accounts, `{"cents":1.5}`, "1.5"},
		{accounts, `{"cents":"1"}`, "string"},
		{accounts, `{"level":128}`, "128"},
		{accounts, `{"pair":[1,2,3]}`, "3"},
		{accounts, `{"CENTS":null}`, "cannot be null"},
		{accounts, `{"tags":{"a":null}}`, "cannot be null"},
		{accounts, `null`, "null"},
		{accounts, `{} {}`, "not JSON"},
		{accounts, ``, "not JSON"},
		{accounts, strings.Repeat("[", 1e6), "depth"},
		{texts, `"\ud83d"`, "half of a character"},
		{texts, "\"\xe9\"", "not UTF-8"},
		{texts, `7`, "number"},
		{numbers, `9223372036854775808`, "9223372036854775808"},
	} {
		if _, err := c.form.Parse([]byte(c.text)); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%.40s: the error is %v, want %q", c.text, err, c.want)
		}
	}
}

func TestBytesAreShownWhereJSONWouldLoseThem(t *testing.T) {
	infinite, _ := codec.Tuple[reading]().Append(nil, reading{math.Inf(1)})
	for _, c := range []struct {
		form          jsonform.Form
		encoded, want string
	}{
		{texts, "a\xff", `"a\ufffd"`},
		{jsonform.Values[secret](secrets{}), "s", `{}`},
		{jsonform.Keys(codec.Tuple[reading]()), string(infinite), `null`},
		{jsonform.Keys(codec.JSON[reading]()), `{ "Value":1}`, `{"Value":1}`},
		{jsonform.Values(protobuf.Codec[*apipb.Mixin]()), "\x78\x01", `{"name":"","root":""}`}, // a field of a later release
	} {
		shown, err := c.form.Show([]byte(c.encoded))
		if text := strings.ReplaceAll(string(shown.JSON), "\ufffd", `\ufffd`); text != c.want || string(shown.Bytes) != c.encoded || err != nil {
			t.Errorf("%q is shown as %s with the bytes %q, %v", c.encoded, shown.JSON, shown.Bytes, err)
		}
		if back, err := jsonform.Take(c.form, shown.JSON, shown.Bytes); string(back) != c.encoded {
			t.Errorf("%q comes back as %q, %v", c.encoded, back, err)
		}
		if _, err := jsonform.Take(c.form, []byte(`"edited"`), shown.Bytes); !errors.Is(err, jsonform.ErrEdited) {
			t.Errorf("an edit beside %q gives %v", c.encoded, err)
		}
	}
}

func TestDamageIsToldApartFromACodecThatIsDown(t *testing.T) {
	form := jsonform.Values[secret](secrets{})
	if shown, err := form.Show(nil); err != nil || !strings.Contains(fmt.Sprint(shown.Damage), "panics") || shown.Bytes == nil {
		t.Errorf("a panic is shown as %+v, %v", shown, err)
	}
	if _, err := form.Show([]byte("down")); !codec.IsUnavailable(err) {
		t.Errorf("an outage gives %v", err)
	}
	if _, err := jsonform.Take(numbers, nil, []byte("short")); !strings.Contains(fmt.Sprint(err), "do not decode") {
		t.Errorf("damaged bytes give %v", err)
	}
}

var fuzzed = []jsonform.Form{accounts, texts, numbers, visits, methods, upgraded}

func FuzzWhatIsShownComesBack(f *testing.F) {
	f.Add([]byte(`{"name":"a","cents":1,"tags":{"b":2}}`))
	f.Add([]byte("\x0a\x01n\x18\x01\xff"))
	f.Add([]byte("12345678"))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		for i, form := range fuzzed {
			shown, err := form.Show(encoded)
			if err != nil || shown.Damage != nil {
				continue
			}
			back, err := jsonform.Take(form, shown.JSON, shown.Bytes)
			if err != nil || !form.Alike(back, encoded) || bytes.ContainsAny(shown.JSON, "\r\n") {
				t.Errorf("form %d: shown as %s, and back as %q, %v", i, shown.JSON, back, err)
			}
		}
	})
}

func FuzzWhatIsParsedIsShownWhole(f *testing.F) {
	f.Add([]byte(`{"name":"a","cents":1,"pair":[1,2],"note":null}`))
	f.Add([]byte(`"\ud83d\ude00"`))
	f.Add([]byte(`{"Site":"a","At":"2026-01-31T12:00:00Z"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		for i, form := range fuzzed {
			encoded, err := form.Parse(text)
			if err != nil {
				continue
			}
			if shown, err := form.Show(encoded); err != nil || shown.Bytes != nil {
				t.Errorf("form %d: shown as %+v, %v", i, shown, err)
			}
		}
	})
}
