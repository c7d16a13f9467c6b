package protobuf

import (
	"github.com/lockstep-streams/lockstep/internal/jsonform"
	"github.com/lockstep-streams/lockstep/processor/internal/stored"
)

// StoredForm has the fields of the plain message, since a value is read by their numbers alone.
func (f framed[M]) StoredForm() stored.Form { return stored.Framed(stored.FormOf(f.plain)) }

// JSONForm is that of the plain message.
func (f framed[M]) JSONForm() jsonform.Typed[M] { return jsonform.TypedOf(f.plain) }
