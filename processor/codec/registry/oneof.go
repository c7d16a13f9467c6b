package registry

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/lockstep-streams/lockstep/internal/jsonform"
	"github.com/lockstep-streams/lockstep/internal/schemaid"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// A Variant is one of the types of a [OneOf]. [Case] makes it.
type Variant[T any] struct {
	goType reflect.Type
	codec  any
	append func([]byte, T) ([]byte, error)
	decode func([]byte) (T, error)
	json   jsonform.Typed[T]
}

// Case makes the codec of V one of the types of a [OneOf] of the interface T, as in Case[Event](payments).
func Case[T, V any](c codec.Codec[V]) Variant[T] {
	return Variant[T]{
		goType: reflect.TypeFor[V](),
		codec:  c,
		json:   caseJSON[T](c),
		append: func(dst []byte, v T) ([]byte, error) { return c.Append(dst, any(v).(V)) },
		decode: func(src []byte) (T, error) {
			v, err := c.Decode(src)
			event, _ := any(v).(T)
			return event, err
		},
	}
}

// OneOf returns the codec of a topic that holds several types of event. T is an interface that they all implement.
//
// A value is written by the case of its Go type. It is read by the first case whose schema has the name that the
// writer gave it: that of the Avro record, of the Protobuf message, or the title of the JSON Schema. A value that
// fits no case stops the job. To let such values pass, end with a codec that uses no registry, such as codec.Bytes.
func OneOf[T any](cases ...Variant[T]) (codec.Codec[T], error) {
	event := reflect.TypeFor[T]()
	if event.Kind() != reflect.Interface || len(cases) == 0 {
		return nil, errors.New("registry.OneOf needs an interface type, and at least one Case")
	}
	c := &oneOf[T]{cases: cases, byType: map[reflect.Type]Variant[T]{}}
	for i, v := range cases {
		_, repeated := c.byType[v.goType]
		_, selective := v.codec.(selector)
		switch {
		case v.codec == nil:
			return nil, fmt.Errorf("case %d of registry.OneOf has no codec", i+1)
		case v.goType.Kind() == reflect.Interface || !v.goType.Implements(event):
			return nil, fmt.Errorf("in registry.OneOf, %v is not a concrete type that implements %v", v.goType, event)
		case repeated:
			return nil, fmt.Errorf("registry.OneOf has two cases of %v: give each event a Go type of its own", v.goType)
		case !selective && i < len(cases)-1:
			return nil, fmt.Errorf("in registry.OneOf, the codec of %v takes every value, so it must come last", v.goType)
		}
		c.byType[v.goType] = v
	}
	return c, nil
}

// A selector is a codec that can tell whether a value is of its type.
type selector interface {
	schemaid.Codec
	Selects(src []byte) (bool, error)
}

type oneOf[T any] struct {
	cases  []Variant[T]
	byType map[reflect.Type]Variant[T]
}

func (c *oneOf[T]) Append(dst []byte, v T) ([]byte, error) {
	variant, found := c.byType[reflect.TypeOf(v)]
	if !found {
		return dst, codec.Misconfigured(fmt.Errorf("registry.OneOf has no Case of %T", v))
	}
	return variant.append(dst, v)
}

func (c *oneOf[T]) Decode(src []byte) (none T, err error) {
	for _, variant := range c.cases {
		selected := true
		if s, ok := variant.codec.(selector); ok {
			if selected, err = s.Selects(src); err != nil {
				return none, err
			}
		}
		if selected {
			return variant.decode(src)
		}
	}
	id, _, _ := schemaid.Cut(src)
	return none, codec.Misconfigured(fmt.Errorf("registry.OneOf has no Case for this value of schema %v: add one", id))
}

// HeaderSize implements [schemaid.Codec]. Only a case that writes with the value's schema answers.
func (c *oneOf[T]) HeaderSize(encoded []byte) int {
	for _, variant := range c.cases {
		if s, ok := variant.codec.(selector); ok {
			if size := s.HeaderSize(encoded); size > 0 {
				return size
			}
		}
	}
	return 0
}

// IDInHeader implements [schemaid.Codec].
func (c *oneOf[T]) IDInHeader() bool {
	return slices.ContainsFunc(c.cases, func(v Variant[T]) bool { return schemaid.OfValues(v.codec).WritesHeader() })
}
