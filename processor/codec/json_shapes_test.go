package codec_test

import (
	"encoding/json"
	"fmt"
	"math/rand"
	"reflect"
	"strings"
	"testing"
	"testing/quick"

	fast "github.com/goccy/go-json"

	"github.com/lockstep-streams/lockstep/processor/codec"
)

// currency has its methods on the value, and amount has them on the pointer.
type (
	currency uint8
	amount   struct{ Cents int32 }
)

func (c currency) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "c%d", uint8(c)), nil }
func (a *amount) MarshalJSON() ([]byte, error)  { return fmt.Appendf(nil, "[ %d ]", a.Cents), nil }

func (c *currency) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text), "c%d", (*uint8)(c))
	return err
}

func (a *amount) UnmarshalJSON(text []byte) error {
	return json.Unmarshal(text, &[1]*int32{&a.Cents})
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.Intn(len(from))] }

func randomType(random *rand.Rand, depth int) reflect.Type {
	if depth == 0 {
		return reflect.TypeOf(pick[any](random, "", 0, int8(0), uint16(0), int64(0), uint8(0), 0.0, false, currency(0), amount{}, payment{}, struct{}{}))
	}
	inner := func() reflect.Type { return randomType(random, random.Intn(depth)) }
	switch random.Intn(7) {
	case 0, 1:
		return reflect.PointerTo(inner())
	case 2:
		return reflect.SliceOf(inner())
	case 3:
		return reflect.ArrayOf(random.Intn(3), inner())
	case 4:
		return reflect.MapOf(reflect.TypeOf(pick[any](random, "", int32(0), currency(0))), inner())
	}
	fields := make([]reflect.StructField, 1+random.Intn(4))
	for i := range fields {
		tag := pick(random, "", "", "a", "b") + pick(random, "", "", ",omitempty", ",omitzero", ",string")
		fields[i] = reflect.StructField{Name: strings.Repeat("F", i+1), Type: inner(), Tag: reflect.StructTag(`json:"` + tag + `"`)}
	}
	return reflect.StructOf(fields)
}

// The fast library compiles a program for each type, so its faults depend on the type's shape as much as on the text.
// A type that is made at run time cannot be a codec's parameter: the test calls the library directly.
func TestJSONAgreesOnTypesOfAnyShape(t *testing.T) {
	const shapes = 1000
	random, compared := rand.New(rand.NewSource(1)), 0
	for range shapes {
		shape := randomType(random, 3)
		if codec.FallsBack(shape) {
			continue
		}
		value := reflect.New(shape)
		if filled, ok := quick.Value(shape, random); ok && random.Intn(5) > 0 {
			value.Elem().Set(filled)
		}
		document, _ := json.Marshal(value.Interface())
		got, want := reflect.New(shape).Interface(), reflect.New(shape).Interface()
		if json.Unmarshal(document, want) != nil {
			continue // encoding/json cannot read what it wrote, so it is no judge
		}
		compared++
		if written, err := fast.Marshal(value.Interface()); err != nil || string(written) != string(document) {
			t.Fatalf("%v: wrote %q, %v; want %q", shape, written, err, document)
		}
		if err := fast.Unmarshal(document, got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%v from %q: got %+v, %v; want %+v", shape, document, got, err, want)
		}
	}
	if compared < shapes*3/4 {
		t.Errorf("only %d of %d shapes were compared", compared, shapes)
	}
}

func TestJSONWritesThroughAnyNumberOfPointers(t *testing.T) {
	type (
		Amount   = amount
		Payment  = payment
		twice    struct{ A **amount }
		embedded struct {
			*Payment
			A *amount
			B struct{ *Amount }
		}
	)
	a := &amount{125}
	writesAlike(t, codec.JSON[*amount](), a)
	writesAlike(t, codec.JSON[*amount](), nil)
	writesAlike(t, codec.JSON[**amount](), &a)
	writesAlike(t, codec.JSON[twice](), twice{&a})
	writesAlike(t, codec.JSON[map[string]any](), map[string]any{"a": twice{&a}})
	writesAlike(t, codec.JSON[embedded](), embedded{B: struct{ *Amount }{a}})
	writesAlike(t, codec.JSON[embedded](), embedded{&payment{"p", 1}, a, struct{ *Amount }{a}})
}
