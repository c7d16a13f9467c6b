package codec_test

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"math"
	"testing"
	"time"

	"github.com/lockstep-streams/lockstep/processor/codec"
)

type everyField struct {
	Text  string
	Bytes []byte
	Int   int32
	Uint  uint64
	Bool  bool
	Float float64
	Time  time.Time
	Array [2]byte
}

func (a everyField) compare(b everyField) []int {
	rank := map[bool]int{true: 1}
	return []int{
		cmp.Compare(a.Text, b.Text), bytes.Compare(a.Bytes, b.Bytes), cmp.Compare(a.Int, b.Int), cmp.Compare(a.Uint, b.Uint),
		cmp.Compare(rank[a.Bool], rank[b.Bool]), cmp.Compare(a.Float, b.Float), a.Time.Compare(b.Time), bytes.Compare(a.Array[:], b.Array[:]),
	}
}

func everyFieldOf(text string, n int64, f float64) everyField {
	return everyField{text, []byte(text), int32(n), uint64(n), n&1 == 1, f, time.Unix(n>>20, n&0xfffff), [2]byte{byte(n), byte(n >> 8)}}
}

func FuzzTuplesSortByField(f *testing.F) {
	f.Add("a", int64(-1), -0.5, "a\x00", int64(1), 0.25)
	f.Add("a\x00\x01", int64(math.MinInt64), math.Inf(-1), "a\x00\xff", int64(math.MaxInt64), -math.MaxFloat64)
	f.Add("", int64(255), math.Copysign(0, -1), "\xff", int64(256), 0.0)
	tuples := codec.Tuple[everyField]()
	leading := tuples.(interface {
		AppendLeading([]byte, everyField, int) ([]byte, error)
	})
	f.Fuzz(func(t *testing.T, textA string, intA int64, floatA float64, textB string, intB int64, floatB float64) {
		if math.IsNaN(floatA) || math.IsNaN(floatB) {
			t.Skip()
		}
		a, b := everyFieldOf(textA, intA, floatA), everyFieldOf(textB, intB, floatB)
		rawA, err := tuples.Append(nil, a)
		if back, backErr := tuples.Decode(rawA); err != nil || backErr != nil || cmp.Or(a.compare(back)...) != 0 {
			t.Fatalf("%v came back as %v: %v, %v", a, back, err, backErr)
		}
		// One more field is made equal each time, so that each in turn decides.
		for _, equalize := range []func(){
			func() { b.Text = a.Text }, func() { b.Bytes = a.Bytes }, func() { b.Int = a.Int }, func() { b.Uint = a.Uint },
			func() { b.Bool = a.Bool }, func() { b.Float = a.Float }, func() { b.Time = a.Time.In(time.FixedZone("", 3600)) }, func() {},
		} {
			rawB, _ := tuples.Append(nil, b)
			order := a.compare(b)
			if got := bytes.Compare(rawA, rawB); got != cmp.Or(order...) {
				t.Fatalf("%v and %v compare as %d", a, b, got)
			}
			for fields := range len(order) + 1 {
				prefix, _ := leading.AppendLeading(nil, a, fields)
				if bytes.HasPrefix(rawB, prefix) != (cmp.Or(order[:fields]...) == 0) {
					t.Fatalf("the first %d fields of %v and %v", fields, a, b)
				}
			}
			equalize()
		}
	})
}

func FuzzATupleHasOneEncoding(f *testing.F) {
	tuples := codec.Tuple[everyField]()
	valid, _ := tuples.Append(nil, everyFieldOf("a\x00b", -7, 1.5))
	for end := range len(valid) + 1 {
		f.Add(valid[:end])
	}
	f.Add(append(valid, 0))
	f.Fuzz(func(t *testing.T, raw []byte) {
		key, err := tuples.Decode(raw)
		if err != nil {
			return
		}
		if again, err := tuples.Append(nil, key); err != nil || !bytes.Equal(again, raw) {
			t.Fatalf("%x decodes as %v, which encodes as %x: %v", raw, key, again, err)
		}
	})
}

func TestTheBytesOfATupleNeverChange(t *testing.T) {
	raw, err := codec.Tuple[everyField]().Append(nil, everyField{"a\x00", nil, -2, 3, true, 1, time.Unix(4, 5), [2]byte{6, 7}})
	const want = "6100ff0001" + "0001" + "7ffffffffffffffe" + "0000000000000003" + "01" + "bff0000000000000" + "800000000000000400000005" + "0607"
	if got := hex.EncodeToString(raw); got != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestATupleRefusesWhatItCannotSort(t *testing.T) {
	_, noStruct := codec.Tuple[string]().Append(nil, "")
	_, hidden := codec.Tuple[struct{ id int }]().Append(nil, struct{ id int }{1})
	_, list := codec.Tuple[struct{ IDs []int }]().Decode(nil)
	for _, err := range []error{noStruct, hidden, list} {
		if !codec.IsMisconfigured(err) {
			t.Errorf("got %v, want a mistake in the program", err)
		}
	}
	if _, err := codec.Tuple[everyField]().Append(nil, everyField{Float: math.NaN()}); err == nil || codec.IsMisconfigured(err) {
		t.Errorf("NaN gave %v, want a bad record", err)
	}
}

func TestATupleHoldsEachWidthOfNumberAndRefusesOneThatDoesNotFit(t *testing.T) {
	type narrow struct {
		A int8
		B int16
		C int
		D uint8
		E uint16
		F uint32
		G float32
	}
	type wide struct {
		A, B, C int64
		D, E, F uint64
		G       float64
	}
	least := narrow{math.MinInt8, math.MinInt16, -1, math.MaxUint8, math.MaxUint16, math.MaxUint32, -0.5}
	widened := wide{math.MinInt8, math.MinInt16, -1, math.MaxUint8, math.MaxUint16, math.MaxUint32, -0.5}
	raw, _ := codec.Tuple[narrow]().Append(nil, least)
	if got, err := codec.Tuple[narrow]().Decode(raw); got != least || err != nil {
		t.Errorf("%v came back as %v: %v", least, got, err)
	}
	if got, err := codec.Tuple[wide]().Decode(raw); got != widened || err != nil {
		t.Errorf("%v was widened to %v: %v", least, got, err)
	}
	for _, tooWide := range []wide{{A: 128}, {A: -129}, {B: 1 << 15}, {D: 256}, {E: 1 << 16}, {F: 1 << 32}, {G: 0.1}} {
		raw, _ := codec.Tuple[wide]().Append(nil, tooWide)
		if got, err := codec.Tuple[narrow]().Decode(raw); err == nil {
			t.Errorf("%v was read as %v", tooWide, got)
		}
	}
}

func TestATupleOfNumbersAllocatesNothing(t *testing.T) {
	type pair struct{ A, B int64 }
	tuples, raw := codec.Tuple[pair](), make([]byte, 0, 16)
	allocations := testing.AllocsPerRun(100, func() {
		raw, _ = tuples.Append(raw[:0], pair{1, 2})
		_, _ = tuples.Decode(raw)
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
