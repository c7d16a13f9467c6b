package codec

import "errors"

type unavailableError struct{ error }

func (e unavailableError) Unwrap() error { return e.error }

// Unavailable marks err as a failure that is not the record's fault, such as a schema registry that is down.
// The framework tries the record again later, and never dead-letters it. Unavailable(nil) is nil.
func Unavailable(err error) error {
	if err == nil {
		return nil
	}
	return unavailableError{err}
}

// IsUnavailable reports whether err, or an error that it wraps, was marked by [Unavailable].
func IsUnavailable(err error) bool {
	_, ok := errors.AsType[unavailableError](err)
	return ok
}
