package task

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/state"
)

// An effect's requests lie in four tables. Numbers are stored as times are, so that they sort.
//
//	Requests  key, number -> a [StoredRequest]
//	Keys      key         -> the number of its first request, and the one after its last
//	Ready     ticket      -> a key whose first request is next
//	Counts    nothing     -> the next ticket, and how many requests there are
//
// A key gets a ticket with its first request, and again whenever the result of one has been handled and another waits.
// A call is made only for a ticket that has committed. So no call is made for a request that could still be undone,
// and none overtakes a request of its key that a crash could bring back.

// StoredRequest is the value of an entry in Requests: the id, and then the user's value.
//
// One that was made in a traced call has three parts before those: the nil UUID, which is no request's id, the length
// of the cause as an unsigned varint, and the cause in Kafka's encoding of headers.
type StoredRequest struct {
	ID    uuid.UUID
	Value []byte
	Cause []kgo.RecordHeader
}

func (r StoredRequest) encode() (stored []byte) {
	if len(r.Cause) > 0 {
		cause := fetch.AppendHeaders(nil, r.Cause)
		stored = append(binary.AppendUvarint(make([]byte, len(uuid.Nil)), uint64(len(cause))), cause...)
	}
	return slices.Concat(stored, r.ID[:], r.Value)
}

// ParseRequest reads an entry in Requests. The value aliases it.
func ParseRequest(stored []byte) (r StoredRequest, err error) {
	if rest, traced := bytes.CutPrefix(stored, uuid.Nil[:]); traced {
		length, size := binary.Uvarint(rest)
		if size <= 0 || length > uint64(len(rest)-size) {
			return r, errOutbox
		}
		end := size + int(length)
		r.Cause, stored = fetch.ReadHeaders(bytes.Clone(rest[size:end])), rest[end:]
	}
	if len(stored) < len(r.ID) || uuid.UUID(stored) == uuid.Nil {
		return r, errOutbox
	}
	r.ID, r.Value = uuid.UUID(stored), stored[len(r.ID):]
	return r, nil
}

// numbers is the value of an entry in Keys or Counts.
type numbers [2]int64

func (n numbers) encode() []byte {
	return AppendTime(AppendTime(make([]byte, 0, 2*TimeSize), n[0]), n[1])
}

func decodeNumbers(stored []byte) (numbers, error) {
	if len(stored) != 2*TimeSize {
		return numbers{}, errOutbox
	}
	return numbers{ReadTime(stored), ReadTime(stored[TimeSize:])}, nil
}

var errOutbox = failure.Refuse("%w: the stored requests of an effect do not fit together", state.ErrFormat)

// outboxCounts is the entry in Counts.
type outboxCounts struct{ nextTicket, pending int64 }

// place is where a request whose turn has come is stored.
type place struct {
	ticket int64
	key    []byte
}

// outbox reads and writes those tables. A failure sticks to the call.
type outbox struct {
	*graph.Outbox
	counts outboxCounts // as of the finished work
	staged outboxCounts // with the call in progress
}

func requestKey(key []byte, number int64) []byte {
	return AppendTime(append(binary.AppendUvarint(nil, uint64(len(key))), key...), number)
}

// rangeOf returns the numbers of a key's requests. They are equal if it has none.
func (o *outbox) rangeOf(c *Call, key []byte) (first, end int64) {
	stored, found := c.Get(o.Keys, key)
	if !found {
		return 0, 0
	}
	n, err := decodeNumbers(stored)
	c.check(err)
	return n[0], n[1]
}

// add puts a request behind the others of its key.
func (o *outbox) add(c *Call, key []byte, r StoredRequest) {
	first, end := o.rangeOf(c, key)
	c.Put(o.Requests, requestKey(key, end), r.encode())
	c.Put(o.Keys, key, numbers{first, end + 1}.encode())
	if first == end {
		o.giveTicket(c, key)
	}
	o.count(c, +1)
}

// first returns a key's first request. Its bytes are valid until the next write.
func (o *outbox) first(c *Call, key []byte) StoredRequest {
	number, _ := o.rangeOf(c, key)
	stored, _ := c.Get(o.Requests, requestKey(key, number))
	r, err := ParseRequest(stored)
	c.check(err)
	return r
}

// remove deletes a key's first request, and lets the next one follow.
func (o *outbox) remove(c *Call, at place) {
	first, end := o.rangeOf(c, at.key)
	c.Delete(o.Requests, requestKey(at.key, first))
	c.Delete(o.Ready, AppendTime(nil, at.ticket))
	if first+1 < end {
		c.Put(o.Keys, at.key, numbers{first + 1, end}.encode())
		o.giveTicket(c, at.key)
	} else {
		c.Delete(o.Keys, at.key)
	}
	o.count(c, -1)
}

func (o *outbox) giveTicket(c *Call, key []byte) {
	c.Put(o.Ready, AppendTime(nil, o.staged.nextTicket), key)
	o.staged.nextTicket++
}

func (o *outbox) count(c *Call, change int64) {
	o.staged.pending += change
	c.Put(o.Counts, nil, OutboxCounts(o.staged.nextTicket, o.staged.pending))
}

// OutboxCounts returns the value of the entry in Counts.
func OutboxCounts(nextTicket, pending int64) []byte { return numbers{nextTicket, pending}.encode() }
