package fetch

import "time"

// While input trickles in, a request brings a few records and costs the broker as much as one that brings many. Records
// that come earlier than the next commit needs them gain nothing, so one request goes out just before each.

const (
	// handlingTime is what the reader is left between a reply and its commit.
	handlingTime = 2 * time.Millisecond
	// mostPaces bounds a pause, so that slow handlers are not given a long interval's records all at its end.
	mostPaces = 3
)

// pauseAfter returns how long to wait after a small reply.
func (l *lane) pauseAfter(sent, now time.Time) time.Duration {
	f, took := l.fetcher, now.Sub(sent)
	// A reply that waited for records says nothing of the round trip, so that rises only slowly.
	if l.roundTrip == 0 || took < l.roundTrip {
		l.roundTrip = took
	}
	l.roundTrip += (min(took, 2*l.roundTrip) - l.roundTrip) / 8

	paced := f.opts.Pace - took
	if f.opts.CommitAfter == nil || f.isWatched(now) {
		return paced
	}
	lead := l.roundTrip + handlingTime
	commit := f.opts.CommitAfter(now.Add(lead))
	if commit.IsZero() {
		return paced
	}
	return min(commit.Sub(now)-lead, mostPaces*f.opts.Pace)
}
