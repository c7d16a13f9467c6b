package processor

import (
	"context"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/keycodec"
	"github.com/lockstep-streams/lockstep/internal/schemaid"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// link is a re-key that carries a view's changes, in a form of its step's own. What one task sends to one key
// arrives in order.
type link struct {
	arrival place
	input   *graph.Input
	// receive takes a message. Its bytes are valid until the call ends.
	receive func(tx *Tx, key, message []byte)
}

func newLink(from place, to stage, name string) *link {
	l := &link{}
	l.arrival, l.input = from.rekeyed(to, name)
	l.input.FromView = true
	l.input.Code = task.NewReader(func(c *task.Call) task.Reader { return &linkReader{link: l, tx: &Tx{c}} })
	return l
}

// keyedBy has a link place its keys as a [Rekey] with that codec would, so that they meet those of other inputs.
func keyedBy[K any](l *link, keys codec.Codec[K]) {
	l.input.Keys.IDs, l.input.Keys.Codec = schemaid.OfKeys(keys), keycodec.Name(keys)
}

// send passes a message to the task of a key. A nil message is a tombstone.
func (l *link) send(c *task.Call, key, message []byte) {
	headers, bareKey := l.input.Keys.IDs.Split(nil, key)
	c.Rekey(l.input, bareKey, message, headers)
}

// linkReader implements [task.Reader].
type linkReader struct {
	*link
	tx           *Tx
	key, message []byte
}

func (r *linkReader) Load(m *task.Message) (int64, error) {
	_, r.key = r.input.Keys.IDs.Join(m.Headers, m.Key)
	r.message = m.Value
	return m.Time, nil
}

func (r *linkReader) Deliver(context.Context) error {
	r.receive(r.tx, r.key, r.message)
	return nil
}

// copyInto returns the same view in another stage, with its keys in the given codec. It is a part of what the user
// has named, unless part is empty.
func (v *View[K, V]) copyInto(to stage, name, part string, keys codec.Codec[K]) *View[K, V] {
	l := newLink(v.place, to, strings.TrimSuffix(name+"-"+part, "-"))
	keyedBy(l, keys)
	copied := newView(l.arrival, name, part, "view", keys, v.values)
	l.input.Types = copied.rows.Types
	l.receive = func(tx *Tx, key, row []byte) { copied.setEncoded(tx, key, row, 0) }
	v.follow(name, strings.TrimSuffix("send-"+part, "-"), func(tx *Tx, u update[K, V]) {
		if key, ok := encodeKey(tx, keys, u.key, name); ok {
			l.send(tx.call, key, u.raw)
		}
	})
	return copied
}
