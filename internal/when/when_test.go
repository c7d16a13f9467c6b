package when

import (
	"testing"
	"time"
)

var now = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)

func TestParse(t *testing.T) {
	for text, age := range map[string]time.Duration{
		"24h": day, "-24h": day, " 15m ": 15 * time.Minute, "1.5h": 90 * time.Minute, "0s": 0, "250ms": 250 * time.Millisecond,
		"7d": 7 * day, "1d12h30m": 36*time.Hour + 30*time.Minute,
		"2026-01-31T12:00:00Z": 0, "2026-01-31t12:00:00z": 0, "2026-01-31 12:00:00+01:00": time.Hour, "2026-01-31T12:00:00.5Z": -time.Second / 2,
	} {
		if got, err := Parse(text, now); err != nil || now.Sub(got) != age {
			t.Errorf("%q is %v, %v; want an age of %v", text, got, err, age)
		}
	}
	for _, text := range []string{
		"", "-", "0", "24", "d", "h", "1d0", "1.5d", "1M", "1w", "+1h", "--1h", "1d-1h", "99999d", "9999999h", "yesterday",
		"2026-01-31", "2026-01-31T12:00:00", "01/02/2026",
	} {
		if got, err := Parse(text, now); err == nil {
			t.Errorf("%q is taken for %v", text, got)
		}
	}
}

func FuzzAnAgeIsNeverInTheFuture(f *testing.F) {
	f.Add("36500d876000h")
	f.Fuzz(func(t *testing.T, text string) {
		at, err := Parse(text, now)
		later, _ := Parse(text, now.Add(time.Hour))
		if isAge := !at.Equal(later); err == nil && isAge && at.After(now) {
			t.Errorf("%q is %v", text, at)
		}
	})
}
