package avro

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	twmb "github.com/twmb/avro"

	"github.com/lockstep-streams/lockstep/internal/jsonform"
)

// JSONForm is Avro's own JSON encoding under the job's schema, as kafka-avro-console-consumer prints it.
func (c *avroCodec[T]) JSONForm() jsonform.Typed[T] {
	return jsonform.Typed[T]{Marshal: c.toJSON, Unmarshal: c.fromJSON, Equal: func(a, b T) bool {
		own, err := c.own()
		if err != nil {
			return false
		}
		first, firstErr := own.general(&a)
		second, secondErr := own.general(&b)
		return firstErr == nil && secondErr == nil && sameGeneral(first, second)
	}}
}

// general returns what a pointer leads to in the library's general form, as it would be stored.
func (o *ownSchema) general(pointer any) (general any, err error) {
	value := pointer
	if !o.writesDirect {
		if value, err = export(o.schema, reflect.ValueOf(pointer).Elem(), 0); err != nil {
			return nil, err
		}
	}
	body, err := o.bare.Encode(value)
	if err == nil {
		_, err = o.bare.Decode(body, &general, twmb.TaggedUnions())
	}
	return general, err
}

// sameGeneral compares by Go's syntax for them, in which maps are sorted and NaN equals itself.
func sameGeneral(a, b any) bool { return fmt.Sprintf("%#v", a) == fmt.Sprintf("%#v", b) }

func (c *avroCodec[T]) toJSON(value T) ([]byte, error) {
	own, err := c.own()
	if err != nil {
		return nil, err
	}
	general, err := own.general(&value)
	if err != nil {
		return nil, err
	}
	return own.bare.EncodeJSON(general, twmb.TaggedUnions())
}

func (c *avroCodec[T]) fromJSON(text []byte) (value T, err error) {
	own, err := c.own()
	if err != nil {
		return value, err
	}
	var given any
	if err := own.bare.DecodeJSON(text, &given, twmb.TaggedUnions()); err != nil {
		return value, err
	}
	if err := checkFields(own.schema, text, given); err != nil {
		return value, err
	}
	body, err := own.bare.Encode(given)
	if err == nil {
		err = own.decode(body, &value)
	}
	if err != nil {
		return value, err
	}
	kept, err := own.general(&value)
	if err == nil && !sameGeneral(given, kept) {
		err = errors.New("the job's Go type does not keep all of it")
	}
	return value, err
}

// checkFields refuses a field that the schema lacks, which the library skips. General is what it has made of the text,
// and so tells each union's branch.
func checkFields(s *schema, text json.RawMessage, general any) (err error) {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	_ = json.Unmarshal(text, &object) // What is no object has no fields.
	switch values, _ := general.(map[string]any); s.kind {
	case kindUnion:
		branch, inner := s.untag(general)
		if branch == nil {
			return nil
		}
		for _, name := range []string{branch.name, shortName(branch.name)} {
			if tagged, found := object[name]; found && len(object) == 1 {
				text = tagged
			}
		}
		return checkFields(branch, text, inner)
	case kindArray:
		items, _ := general.([]any)
		if json.Unmarshal(text, &list) == nil && len(list) == len(items) {
			for i := range items {
				err = cmp.Or(err, checkFields(s.elem, list[i], items[i]))
			}
		}
	case kindMap:
		for name, entry := range object {
			err = cmp.Or(err, checkFields(s.elem, entry, values[name]))
		}
	case kindRecord:
		for name, value := range object {
			i := slices.IndexFunc(s.fields, func(f field) bool { return f.declared.Name == name })
			if i < 0 {
				return fmt.Errorf("%v has no field %q", s, name)
			}
			err = cmp.Or(err, checkFields(s.fields[i].schema, value, values[name]))
		}
	}
	return err
}
