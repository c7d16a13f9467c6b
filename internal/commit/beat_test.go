package commit

import (
	"testing"
	"time"
)

func TestTheBeatIsKnownOnlyWhileCommitsAreRecentAndKeepTheirInterval(t *testing.T) {
	start := time.Now()
	at := func(ms int) time.Time { return start.Add(time.Duration(ms) * time.Millisecond) }
	b := Beat{Interval: 10 * time.Millisecond}
	expect := func(after int, want time.Time) {
		t.Helper()
		if got := b.After(at(after)); !got.Equal(want) {
			t.Errorf("the commit after %d ms is at %v, want %v", after, got, want)
		}
	}
	expect(0, time.Time{})
	b.begin(at(0))
	b.end(at(4))
	expect(5, at(10))
	expect(11, at(20))
	expect(21, time.Time{})
	b.begin(at(30))
	b.end(at(42))
	expect(42, time.Time{})
}
