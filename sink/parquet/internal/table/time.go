package table

import (
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/parquet-go/parquet-go"
)

const secondsPerDay = 24 * 60 * 60

func timeLeaf(option string) (*leaf, error) {
	switch option {
	case "millis":
		return timestampLeaf("millis", parquet.Millisecond), nil
	case "", "micros":
		return timestampLeaf("micros", parquet.Microsecond), nil
	case "nanos":
		return timestampLeaf("nanos", parquet.Nanosecond), nil
	case "date":
		return &leaf{"date", parquet.Date(), appendDate}, nil
	}
	return nil, fmt.Errorf("a time takes the option millis, micros, nanos or date, and not %q", option)
}

func timeOf(v reflect.Value) time.Time {
	if v.Type() != timeType {
		v = v.Convert(timeType)
	}
	t, _ := reflect.TypeAssert[time.Time](v)
	return t
}

func timestampLeaf(name string, unit parquet.TimeUnit) *leaf {
	step := int64(unit.Duration())
	perSecond := int64(time.Second) / step
	return &leaf{"timestamp(" + name + ")", parquet.Timestamp(unit), func(out []byte, v reflect.Value) ([]byte, error) {
		t := timeOf(v)
		seconds, nanos := t.Unix(), int64(t.Nanosecond())
		if nanos%step != 0 {
			return nil, fmt.Errorf("cannot hold %s exactly: truncate it, or give the field the option nanos", t.Format(time.RFC3339Nano))
		}
		if limit := math.MaxInt64 / perSecond; seconds >= limit || seconds <= -limit {
			return nil, fmt.Errorf("does not reach %s: use a coarser unit, or a nil pointer for a time that is missing", t.Format(time.RFC3339))
		}
		return appendBits(out, uint64(seconds*perSecond+nanos/step), 64), nil
	}}
}

// appendDate takes a midnight in any zone, as the day that begins there.
func appendDate(out []byte, v reflect.Value) ([]byte, error) {
	t := timeOf(v)
	_, zoneOffset := t.Zone()
	seconds := t.Unix() + int64(zoneOffset)
	if seconds%secondsPerDay != 0 || t.Nanosecond() != 0 {
		return nil, fmt.Errorf("cannot hold the time of day in %s: give it a midnight", t.Format(time.RFC3339Nano))
	}
	days := seconds / secondsPerDay
	if days != int64(int32(days)) {
		return nil, fmt.Errorf("does not reach the year %d", t.Year())
	}
	return appendBits(out, uint64(days), 32), nil
}
