package column

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgtype"
)

func parseRawJSON(text string, into reflect.Value) error {
	if !json.Valid([]byte(text)) {
		return errors.New("it is not JSON")
	}
	into.SetBytes([]byte(text))
	return nil
}

func formatRawJSON(value reflect.Value) (string, error) { return string(value.Bytes()), nil }

// parseJSON gives a number that has no type of its own as a json.Number, since a float64 may lose digits.
func parseJSON(text string, into reflect.Value) error {
	if !json.Valid([]byte(text)) {
		return fmt.Errorf("it is not JSON, which a %s needs", into.Type())
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into.Addr().Interface())
}

func formatJSON(value reflect.Value) (string, error) {
	text, err := json.Marshal(value.Addr().Interface())
	return string(text), err
}

// typeMaps holds pgx's converters, each of which is for one goroutine.
var typeMaps = sync.Pool{New: func() any { return pgtype.NewMap() }}

// parseArray takes an array of one dimension whose elements have this form, or a list in JSON.
func (f Form) parseArray(text string, into reflect.Value) error {
	if strings.HasPrefix(text, "[") && json.Valid([]byte(text)) {
		return parseJSON(text, into)
	}
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	var array pgtype.Array[*string]
	// An array that names its bounds starts with them, and one of more dimensions with two braces.
	isPlain := strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "{{")
	if !isPlain || types.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, []byte(text), &array) != nil {
		return fmt.Errorf("%w, which takes an array of one dimension that starts at 1", misfit(text, into))
	}
	into.Set(reflect.MakeSlice(into.Type(), len(array.Elements), len(array.Elements)))
	for i, element := range array.Elements {
		if err := f.Parse(element, into.Index(i)); err != nil {
			return fmt.Errorf("element %d: %w", i+1, err)
		}
	}
	return nil
}

func (f Form) formatArray(value reflect.Value) (_ string, err error) {
	elements := make([]*string, value.Len())
	for i := range elements {
		if elements[i], err = f.Format(value.Index(i)); err != nil {
			return "", err
		}
	}
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	text, err := types.Encode(pgtype.TextArrayOID, pgtype.TextFormatCode, elements, nil)
	return string(text), err
}
