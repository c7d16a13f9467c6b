package processor

import (
	"fmt"
	"time"

	"github.com/lockstep-streams/lockstep/internal/operator"
)

// maxOverlap is how many hopping windows one record may fall into.
const maxOverlap = 10_000

type windowKind int

const (
	hoppingWindows windowKind = iota
	sessionWindows
	slidingWindows
	calendarWindows
)

// Windows says how [Aggregate] groups records in event time.
type Windows struct {
	kind                         windowKind
	size                         time.Duration // of a calendar window, the most that it can be; zero for sessions
	hop, gap, grace, corrections time.Duration
	calendar                     operator.Calendar
	updates                      bool
	// ofParts says that each record is a part of the one window that ends with its time: see [AggregateBy].
	ofParts bool
}

// Tumbling is windows of one size, back to back, counted from the Unix epoch: days are UTC days. For others, see [Days].
func Tumbling(size time.Duration) Windows { return Hopping(size, size) }

// Hopping is windows of one size of which a new one starts every hop, so that they overlap.
func Hopping(size, hop time.Duration) Windows { return Windows{size: size, hop: hop} }

// Sessions is windows that each run from a record until gap has passed without another for the same key.
func Sessions(gap time.Duration) Windows { return Windows{kind: sessionWindows, gap: gap} }

// Sliding is a window of one size that moves a millisecond at a time, as in "the last five minutes". It gives a result
// whenever a record enters or leaves it, unless that leaves it empty. A record costs the same however many it holds.
func Sliding(size time.Duration) Windows { return Windows{kind: slidingWindows, size: size} }

// Days is the days of a time zone, which have 23 or 25 hours where its clocks change. A window's Start and End are in
// that zone. Import time/tzdata, so that all workers have the same rules for it.
func Days(zone *time.Location) Windows {
	return calendar(operator.Calendar{Unit: operator.Day, Zone: zone}, 1)
}

// Weeks is [Days] for weeks, which begin on the given day.
func Weeks(zone *time.Location, first time.Weekday) Windows {
	return calendar(operator.Calendar{Unit: operator.Week, Zone: zone, First: first}, 7)
}

// Months is [Days] for months.
func Months(zone *time.Location) Windows {
	return calendar(operator.Calendar{Unit: operator.Month, Zone: zone}, 31)
}

func calendar(c operator.Calendar, days int) Windows {
	const longestShift = 3 * time.Hour
	return Windows{kind: calendarWindows, calendar: c, size: time.Duration(days)*24*time.Hour + longestShift}
}

// Grace keeps each window open until the watermark is d past its end.
func (w Windows) Grace(d time.Duration) Windows {
	w.grace = d
	return w
}

// Corrections keeps each window for d after it has closed, and gives it again for each record that misses the grace
// by less than that. A correction replaces the window's earlier results. Its event time is how far its record's
// partition had come, less the grace, so it is never before the window's End, as that of the first result is.
// It is not for sessions or sliding windows.
func (w Windows) Corrections(d time.Duration) Windows {
	w.corrections = d
	return w
}

// EveryUpdate emits a window's aggregate each time that it changes, instead of once when it closes. An update of
// a session replaces all earlier ones whose span it covers.
func (w Windows) EveryUpdate() Windows {
	w.updates = true
	return w
}

func (w Windows) check(name string) error {
	switch {
	case w.grace < 0 || w.corrections < 0:
		return fmt.Errorf("the grace of %q, or its time for corrections, is negative", name)
	case w.corrections > 0 && (w.updates || w.kind == sessionWindows || w.kind == slidingWindows):
		return fmt.Errorf("%q cannot have Corrections with EveryUpdate, sessions or sliding windows: give it a longer Grace", name)
	case w.kind == sessionWindows:
		return positive(fmt.Sprintf("the gap of %q", name), w.gap)
	case w.kind == slidingWindows && w.updates:
		return fmt.Errorf("%q slides, and so gives every change already: remove EveryUpdate", name)
	case w.kind == slidingWindows:
		return positive(fmt.Sprintf("the size of %q", name), w.size)
	case w.kind == calendarWindows && (w.calendar.Zone == nil || w.calendar.Zone == time.Local):
		return fmt.Errorf("%q needs a time zone that is the same on every worker: use time.LoadLocation", name)
	case w.kind == calendarWindows:
		return nil
	case w.hop >= time.Millisecond && (w.hop > w.size || w.size/w.hop > maxOverlap):
		return fmt.Errorf("the size of %q must be between 1 and %d hops", name, maxOverlap)
	}
	return positive(fmt.Sprintf("the size and hop of %q", name), w.hop)
}

func (w Windows) merges() bool {
	return w.kind == sessionWindows || w.kind == slidingWindows || w.corrections > 0
}

// shape is stored, and a release cannot change it. Windows that closed without being kept could not be corrected.
func (w Windows) shape() string {
	shape := fmt.Sprint("windows of ", w.size, " every ", w.hop)
	switch w.kind {
	case sessionWindows:
		shape = fmt.Sprint("sessions with a gap of ", w.gap)
	case slidingWindows:
		shape = fmt.Sprint("sliding windows of ", w.size)
	case calendarWindows:
		shape = w.calendar.String()
	}
	if w.corrections > 0 {
		shape += ", with corrections"
	}
	if w.ofParts {
		shape += ", merged from parts"
	}
	return shape
}

// first returns the earliest hopping or calendar window that holds a time.
func (w Windows) first(at int64) (start, end int64) {
	if w.kind == calendarWindows {
		return w.calendar.Around(at)
	}
	start = operator.FirstStart(at, w.size.Milliseconds(), w.hop.Milliseconds())
	return start, start + w.size.Milliseconds()
}

// step is how much later than the given window the next one starts.
func (w Windows) step(start, end int64) int64 {
	if w.kind == calendarWindows {
		return end - start
	}
	return w.hop.Milliseconds()
}

// startOf returns the start of the window with the given last millisecond, unless that is a session.
func (w Windows) startOf(last int64) int64 {
	if w.kind == calendarWindows {
		start, _ := w.calendar.Around(last)
		return start
	}
	return last + 1 - w.size.Milliseconds()
}

func (w Windows) timeOf(millis int64) time.Time {
	if w.kind == calendarWindows {
		return timeOf(millis).In(w.calendar.Zone)
	}
	return timeOf(millis)
}
