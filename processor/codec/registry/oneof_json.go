package registry

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/jsonform"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// caseJSON is the JSON of a case's values, as values of the interface T.
func caseJSON[T, V any](c codec.Codec[V]) jsonform.Typed[T] {
	own := jsonform.TypedOf(c)
	return jsonform.Typed[T]{
		Marshal: func(v T) ([]byte, error) { return own.Marshal(any(v).(V)) },
		Unmarshal: func(text []byte) (T, error) {
			v, err := own.Unmarshal(text)
			event, _ := any(v).(T)
			return event, err
		},
		Equal: func(a, b T) bool { return own.Equal(any(a).(V), any(b).(V)) },
	}
}

func (v Variant[T]) name() string { return strings.TrimPrefix(v.goType.String(), "*") }

// JSONForm is an object with one field, which is named after the value's Go type.
func (c *oneOf[T]) JSONForm() jsonform.Typed[T] {
	return jsonform.Typed[T]{Marshal: c.toJSON, Unmarshal: c.fromJSON, Equal: func(a, b T) bool {
		return reflect.TypeOf(a) == reflect.TypeOf(b) && c.byType[reflect.TypeOf(a)].json.Equal(a, b)
	}}
}

func (c *oneOf[T]) toJSON(v T) ([]byte, error) {
	variant := c.byType[reflect.TypeOf(v)]
	text, err := variant.json.Marshal(v)
	if err != nil {
		return nil, err
	}
	return json.Marshal(map[string]json.RawMessage{variant.name(): text})
}

func (c *oneOf[T]) fromJSON(text []byte) (none T, err error) {
	var object map[string]json.RawMessage
	if json.Unmarshal(text, &object) == nil && len(object) == 1 {
		if i := slices.IndexFunc(c.cases, func(v Variant[T]) bool { return object[v.name()] != nil }); i >= 0 {
			return c.cases[i].json.Unmarshal(object[c.cases[i].name()])
		}
	}
	var names []string
	for _, variant := range c.cases {
		names = append(names, variant.name())
	}
	return none, fmt.Errorf("it must be an object with one field, named after its type: one of %q", names)
}
