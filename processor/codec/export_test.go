package codec

import "reflect"

// FallsBack reports whether the JSON codec of t uses encoding/json in either direction.
func FallsBack(t reflect.Type) bool { return holds(t, misread) || holds(t, miswritten) }
