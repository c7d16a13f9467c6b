package processor

import (
	"fmt"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/operator"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/internal/stored"
)

// recordKeys has every commit record the type of the keys that a table or a re-key stores. The slot is its Types.
func recordKeys[K any](job *graph.Builder, slot *graph.Types, name string, keys codec.Codec[K]) *stored.Types {
	types := stored.NewTypes(name, keys)
	*slot = types
	job.Last(func() { job.Refuse(types.Mistake()) })
	return types
}

// recordTypes is recordKeys for values too. They must be stored with the codec that it returns, which knows a
// tagged value from a plain one.
func recordTypes[K, V any](job *graph.Builder, slot *graph.Types, name string, keys codec.Codec[K], values codec.Codec[V]) codec.Codec[V] {
	return stored.Add(recordKeys(job, slot, name, keys), "value", values)
}

// recordSides is recordTypes for a stream join.
func recordSides[K, L, R any](job *graph.Builder, slot *graph.Types, name string, keys codec.Codec[K], match *Match[L, R]) {
	types := recordKeys(job, slot, name, keys)
	match.Left = stored.Add(types, "left-value", match.Left)
	match.Right = stored.Add(types, "right-value", match.Right)
}

// StoredAs sets the codec with which the lookup stores its values, and returns the lookup. The default is the codec
// of its topic or re-key. Use it with [codec.Upgrade] when the type of a topic's values changes, since the topic's own
// codec must go on reading what its producers write. A [Global] table holds the topic's own bytes, and has no use for it.
func (l *Lookup[K, V]) StoredAs(values codec.Codec[V]) *Lookup[K, V] {
	if l.types != nil {
		l.values, l.asRead = stored.Add(l.types, "value", values), nil
	}
	return l
}

// recordTypes is that function for a lookup, whose values are stored in the given table.
func (l *Lookup[K, V]) recordTypes(job *graph.Builder, table *graph.Table) {
	l.types = recordKeys(job, &table.Types, l.name, l.keys)
	l.types.Remedy = "StoredAs(codec.Upgrade(%d, ...)) on the lookup"
	l.StoredAs(l.values)
	// By then any other call of StoredAs has been made.
	job.Last(func() { table.ByHand = byHand(l.keys, l.values, operator.VersionLayout{}, lookupsFollowInput) })
}

// asRead returns the source's codec if its values name their schemas, and otherwise nil. Such a value is stored as it
// was read, since a job may have no right to write with a registry's codec.
func (s *source[K, V]) asRead() codec.Codec[V] {
	if s.valueIDs.HasIDs() {
		return s.values
	}
	return nil
}

// encodeRead is encodeValue for the value of the record at hand. For asRead, see [source.asRead].
func encodeRead[V any](tx *Tx, values, asRead codec.Codec[V], value V, name string) ([]byte, bool) {
	if asRead == nil {
		return encodeValue(tx, nil, values, value, name)
	}
	_, _, raw := tx.call.Source()
	converter, differs := asRead.(stored.Converter)
	if !differs {
		return raw, true
	}
	raw, err := converter.ToState(raw)
	if err != nil {
		tx.call.Fail(codecFailure(failure.BadRecord, err, "storing a value in %s", name))
	}
	return raw, err == nil
}

// decode is decodeValue for a lookup. A global table's values are its topic's, so they have another remedy.
func (l *Lookup[K, V]) decode(tx *Tx, key, raw []byte) (V, bool) {
	if l.global == nil {
		return decodeValue(tx, l.values, key, raw, l.name)
	}
	value, err := l.values.Decode(raw)
	if err != nil {
		what := fmt.Sprintf("the value that global topic %s has for key %.64q", l.name, key)
		failDecoding(tx, err, what, "write a good value or a tombstone for that key, or mend the codec")
	}
	return value, err == nil
}

// decodeValue is decodeStored for a value, whose encoded key a failure names.
func decodeValue[V any](tx *Tx, values codec.Codec[V], key, raw []byte, name string) (V, bool) {
	value, err := values.Decode(raw)
	if err != nil {
		failStored(tx, err, fmt.Sprintf("the value that %s stores for key %.64q", name, key), name)
		var zero V
		return zero, false
	}
	return value, true
}

// failStored fails the call over something that the job itself stored under that name.
func failStored(tx *Tx, err error, what, name string) {
	failDecoding(tx, err, what, fmt.Sprintf("roll back, or mend the codec, or give %q a new name and call job.Retire(%[1]q)", name))
}

// failDecoding stops the job, unless the codec says that its cause will pass.
func failDecoding(tx *Tx, err error, what, remedy string) {
	cause := codecFailure(failure.Fatal, err, "%s does not decode", what)
	if failure.KindOf(cause) == failure.Fatal {
		cause = fmt.Errorf("%w; the record at hand is not at fault: %s", cause, remedy)
	}
	tx.call.Fail(cause)
}
