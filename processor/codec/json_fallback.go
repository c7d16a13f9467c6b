package codec

import (
	"encoding/json"
	"reflect"
)

// misread reports whether the fast library may decode t wrongly. It rounds a float32 twice, by way of float64.
func misread(t reflect.Type) bool { return t.Kind() == reflect.Float32 }

// miswritten reports whether the fast library may encode t wrongly. Given a pointer to a pointer to a marshaler, it
// calls the marshaler on the wrong address, without an error. An interface may hold such a value.
func miswritten(t reflect.Type) bool {
	return t.Kind() == reflect.Interface || (t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Pointer)
}

// holds reports whether root, or a type that JSON can reach from it, is suspect.
func holds(root reflect.Type, suspect func(reflect.Type) bool) bool {
	seen := map[reflect.Type]bool{}
	for queue := []reflect.Type{root}; len(queue) > 0; queue = queue[1:] {
		t := queue[0]
		if seen[t] {
			continue
		}
		if seen[t] = true; suspect(t) {
			return true
		}
		switch t.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
			queue = append(queue, t.Elem())
		case reflect.Struct:
			for field := range t.Fields() {
				if field.IsExported() || field.Anonymous {
					queue = append(queue, field.Type)
				}
			}
		}
	}
	return false
}

// In these two functions the value escapes, which it must not in their callers.

func appendStandard[T any](dst []byte, v T) ([]byte, error) {
	encoded, err := json.Marshal(&v)
	return append(dst, encoded...), err
}

func decodeStandard[T any](src []byte) (T, error) {
	var v, zero T
	if err := json.Unmarshal(src, &v); err != nil {
		return zero, err
	}
	return v, nil
}
