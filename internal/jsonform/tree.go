package jsonform

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/textfile"
)

// escape matches a pair of surrogates, or else one alone, which it captures, or else any other escape.
var escape = regexp.MustCompile(`\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(\\u[dD][89a-fA-F]..)|\\.`)

// Fields returns the names in a JSON object. It refuses text that [Form.Parse] would for any type.
func Fields(text []byte) ([]string, error) {
	tree, err := readTree(text)
	object, isObject := tree.(map[string]any)
	if err == nil && !isObject {
		err = errors.New("it is not a JSON object")
	}
	return slices.Sorted(maps.Keys(object)), err
}

// readTree returns maps, slices, strings, bools, json.Numbers and nil. It refuses text that is not one JSON value, and
// what encoding/json would change without a word: bytes that are no text, half a character, and a name that an object has twice.
func readTree(text []byte) (any, error) {
	if !textfile.IsText(text) {
		return nil, fmt.Errorf("it %w", textfile.ErrNotText)
	}
	if !json.Valid(text) {
		return nil, fmt.Errorf("it is not JSON: %w", json.Unmarshal(text, new(json.RawMessage)))
	}
	if bytes.Contains(text, []byte(`\u`)) {
		for _, match := range escape.FindAllSubmatch(text, -1) {
			if match[1] != nil {
				return nil, fmt.Errorf("%s is half of a character", match[1])
			}
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return readValue(decoder)
}

func readValue(decoder *json.Decoder) (any, error) {
	token, err := decoder.Token()
	switch token {
	case json.Delim('['):
		return readList(decoder)
	case json.Delim('{'):
		return readObject(decoder)
	}
	return token, err
}

func readList(decoder *json.Decoder) ([]any, error) {
	list := []any{}
	for decoder.More() {
		element, err := readValue(decoder)
		if err != nil {
			return nil, err
		}
		list = append(list, element)
	}
	_, err := decoder.Token()
	return list, err
}

func readObject(decoder *json.Decoder) (map[string]any, error) {
	object := map[string]any{}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		name, _ := token.(string)
		if _, twice := object[name]; twice {
			return nil, fmt.Errorf("it has the field %q twice", name)
		}
		if object[name], err = readValue(decoder); err != nil {
			return nil, err
		}
	}
	_, err := decoder.Token()
	return object, err
}

// checkKept refuses a null that has become something else, as it does in a Go number, string or struct. It also refuses
// two names that have become one field, since they differ only in case.
func checkKept(given, kept any, place string) error {
	switch given := given.(type) {
	case nil:
		if kept != nil {
			return fmt.Errorf("%s cannot be null", place)
		}
	case []any:
		list, _ := kept.([]any)
		for i := range min(len(given), len(list)) {
			if err := checkKept(given[i], list[i], "an element of "+place); err != nil {
				return err
			}
		}
	case map[string]any:
		object, _ := kept.(map[string]any)
		spellings := map[string]string{}
		for name, field := range given {
			folded := strings.ToLower(strings.ToUpper(name))
			if other, twice := spellings[folded]; twice && (!has(object, name) || !has(object, other)) {
				return fmt.Errorf("it has one field twice, as %q and %q", min(name, other), max(name, other))
			}
			spellings[folded] = name
			if err := checkKept(field, fieldOf(object, name), fmt.Sprintf("field %q", name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func has(object map[string]any, name string) bool {
	_, found := object[name]
	return found
}

// fieldOf finds a field as encoding/json does: by its name, or else by that in another case.
func fieldOf(object map[string]any, name string) any {
	if field, found := object[name]; found {
		return field
	}
	for other, field := range object {
		if strings.EqualFold(name, other) {
			return field
		}
	}
	return nil
}

// sameJSON ignores spaces, escapes and the order of fields.
func sameJSON(a, b []byte) bool {
	first, firstErr := readTree(a)
	second, secondErr := readTree(b)
	return firstErr == nil && secondErr == nil && reflect.DeepEqual(first, second)
}
