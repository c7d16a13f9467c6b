package processor

import (
	"github.com/lockstep-streams/lockstep/internal/operator"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// View is the latest row of each key, kept up to date as rows are added, changed and deleted. Every view has a name,
// which is what its rows are stored under, and is unique in the job. An update that leaves a row's encoding as it is
// goes no further.
//
// A view that a release makes from an older one starts with all of that one's rows. If a release changes the function
// of a step, each row follows when it next changes; give the step a new name to work all of them out again.
//
// A view never skips a change. If a function fails on an input record, that record may be dead-lettered, and then
// reaches no view. If one fails in a later stage, as that of a join or a grouping, the job stops until it is mended.
type View[K, V any] struct {
	place
	name      string
	keys      codec.Codec[K]
	values    codec.Codec[V]
	rows      *operator.Rows
	followers []func(*Tx, update[K, V])
	changes   *Stream[K, Change[V]]
}

// update is one key's new row, as a view tells its followers of it.
type update[K, V any] struct {
	key      K
	value    V
	rawKey   []byte
	raw, old []byte // the encoded row and the one before it; nil if there is none
	isNew    bool   // the follower has surely no row for the key
}

// newView declares the view's table, which is a part of what the user has named if part is not empty.
func newView[K, V any](at place, name, part, shape string, keys codec.Codec[K], values codec.Codec[V]) *View[K, V] {
	job := at.in.job
	at.fromView = true
	v := &View[K, V]{place: at, name: name, keys: keys, rows: operator.NewRows(job, at.in.spec, name, part, shape)}
	v.values = recordTypes(job, &v.rows.Types, name, keys, values)
	v.rows.ByHand = byHand(keys, v.values, operator.VersionLayout{}, viewsFollowInput)
	return v
}

// put sets a row from its typed value.
func (v *View[K, V]) put(tx *Tx, key K, rawKey []byte, value V) {
	if raw, ok := encodeValue(tx, nil, v.values, value, v.name); ok {
		v.set(tx, update[K, V]{key: key, value: value, rawKey: rawKey, raw: raw}, 0)
	}
}

// set stores a row, or deletes it, and tells the followers if that is a change. For rank, see [operator.Rows].
func (v *View[K, V]) set(tx *Tx, u update[K, V], rank int64) {
	if v.store(tx, &u, rank) {
		v.tell(tx, u)
	}
}

// setEncoded is set for a row that is known only by its bytes.
func (v *View[K, V]) setEncoded(tx *Tx, rawKey, raw []byte, rank int64) {
	u := update[K, V]{rawKey: rawKey, raw: raw}
	if v.store(tx, &u, rank) && v.decode(tx, &u) {
		v.tell(tx, u)
	}
}

// store reports whether there is something to tell.
func (v *View[K, V]) store(tx *Tx, u *update[K, V], rank int64) bool {
	if tx.call.Failed() {
		return false
	}
	old, changed := v.rows.Set(tx.call, u.rawKey, u.raw, rank)
	u.old, u.isNew = old, old == nil
	return changed && v.hasFollowers()
}

func (v *View[K, V]) hasFollowers() bool { return len(v.followers) > 0 }

func (v *View[K, V]) decode(tx *Tx, u *update[K, V]) (ok bool) {
	if u.key, ok = decodeStored(tx, v.keys, u.rawKey, v.name); ok && u.raw != nil {
		u.value, ok = decodeValue(tx, v.values, u.rawKey, u.raw, v.name)
	}
	return ok
}

func (v *View[K, V]) tell(tx *Tx, u update[K, V]) {
	// The followers reuse the call's buffers.
	u.rawKey, u.raw = tx.call.Copy(u.rawKey), tx.call.Copy(u.raw)
	for _, follower := range v.followers {
		if !tx.call.Failed() {
			follower(tx, u)
		}
	}
}

// follow has a step that keeps rows of its own take every row and every change. Taking one twice must do no harm.
func (v *View[K, V]) follow(name, part string, follower func(*Tx, update[K, V])) {
	v.followers = append(v.followers, follower)
	v.rows.Follow(v.in.job, name, part, func(c *task.Call, rawKey, raw []byte) {
		tx, u := &Tx{c}, update[K, V]{rawKey: rawKey, raw: raw}
		if v.decode(tx, &u) {
			follower(tx, u)
		}
	})
}

// Stage is the stage that holds the view's rows, each in the task of its key.
func (v *View[K, V]) Stage() Stage { return v.in }

// Expose is [Table.Expose] for the view.
func (v *View[K, V]) Expose() *View[K, V] {
	v.rows.Exposed = true
	return v
}

func (v *View[K, V]) get(tx *Tx, rawKey []byte) (row V, found bool) {
	raw, found := v.rows.Get(tx.call, rawKey)
	if !found {
		return row, false
	}
	return decodeValue(tx, v.values, rawKey, raw, v.name)
}
