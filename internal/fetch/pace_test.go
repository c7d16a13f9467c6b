package fetch

import (
	"testing"
	"time"
)

func TestAfterASmallReplyTheNextRequestGoesJustBeforeACommit(t *testing.T) {
	const ms = time.Millisecond
	sent := time.Now()
	now := sent.Add(ms)
	for name, c := range map[string]struct {
		commit, wantedAt time.Time
		want             time.Duration
	}{
		"no commit is expected":     {want: 3 * ms},
		"one is":                    {commit: now.Add(11 * ms), want: 8 * ms},
		"it is far off":             {commit: now.Add(time.Second), want: 12 * ms},
		"a reader wants fresh ends": {commit: now.Add(11 * ms), wantedAt: sent, want: 3 * ms},
	} {
		options := Options{Pace: 4 * ms, CommitAfter: func(time.Time) time.Time { return c.commit }}
		l := lane{fetcher: &Fetcher{opts: options, wantedAt: c.wantedAt}}
		if got := l.pauseAfter(sent, now); got != c.want {
			t.Errorf("if %s, the pause is %v, want %v", name, got, c.want)
		}
	}
}
