package json

import (
	"github.com/lockstep-streams/lockstep/internal/jsonform"
	"github.com/lockstep-streams/lockstep/processor/internal/stored"
)

// StoredForm has the fields of plain JSON, since the schema plays no part in reading a value.
func (f framed[T]) StoredForm() stored.Form { return stored.Framed(stored.FormOf(f.plain)) }

// ForState implements [stored.TwoForms].
func (f framed[T]) ForState() stored.Codec[T] {
	f.plain = f.plain.(stored.TwoForms[T]).ForState()
	return f
}

// JSONForm is that of plain JSON.
func (f framed[T]) JSONForm() jsonform.Typed[T] { return jsonform.TypedOf(f.plain) }
