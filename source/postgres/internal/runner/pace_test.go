package runner

import (
	"testing"
	"time"

	"github.com/lockstep-streams/lockstep/txn"
)

func TestOnlyRepeatedTimeoutsSplitTransactionsSooner(t *testing.T) {
	p := newPace(256 << 20)
	require := func(mebibytes int) {
		t.Helper()
		if got := p.splitAt(); got != mebibytes<<20 {
			t.Fatalf("transactions are split at %d bytes, want %d MiB", got, mebibytes)
		}
	}
	for range 10 {
		p.note(txn.Aborted, 30<<20, time.Millisecond)
	}
	p.note(txn.Unknown, 30<<20, txn.Timeout)
	p.note(txn.Aborted, 30<<20, txn.Timeout)
	require(32)
	p.note(txn.Aborted, 30<<20, txn.Timeout)
	require(8)
	p.note(txn.Committed, 8<<20, 3*time.Second)
	p.note(txn.Committed, 100, time.Millisecond)
	require(8)
	for range 5 {
		p.note(txn.Committed, 4<<20, 50*time.Millisecond)
	}
	require(32)
}
