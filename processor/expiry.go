package processor

import (
	"fmt"
	"time"

	"github.com/lockstep-streams/lockstep/internal/operator"
)

// TTL makes an entry vanish once d has passed on the clock since it was last put, and returns the table. It is then
// deleted from the changelog too. On [EventClock], d counts from the time of the record that put it.
// A table that has run without a TTL cannot gain one, nor change its clock; d may change.
func (t *Table[K, V]) TTL(clock Clock, d time.Duration) *Table[K, V] {
	t.in.job.Refuse(positive("the TTL of "+t.spec.Owner, d))
	if t.expiry != nil {
		t.in.job.Refuse(fmt.Errorf("%s has two TTLs", t.spec.Owner))
		return t
	}
	t.expiry = operator.NewExpiry(t.in.job, t.spec, operator.Clock(clock), d.Milliseconds())
	t.spec.ByHand.Layout = t.expiry.Layout()
	t.spec.Settings = fmt.Sprint("a TTL of ", d)
	return t
}

func positive(what string, d time.Duration) error {
	if d < time.Millisecond {
		return fmt.Errorf("%s is %s, and must be at least a millisecond", what, d)
	}
	return nil
}
