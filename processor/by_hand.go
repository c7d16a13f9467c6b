package processor

import (
	"errors"
	"time"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/jsonform"
	"github.com/lockstep-streams/lockstep/internal/operator"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Why each kind of state cannot be changed by hand, and what to do instead.
const (
	viewsFollowInput   = "it is a view, whose rows follow from its input, and what follows it would miss the change: write a record or a tombstone to the topic that the row comes from"
	lookupsFollowInput = "it is a lookup, which holds what its topic says: write a record or a tombstone to that topic"
	windowsFollowInput = "it holds open windows, which follow from their records: correct the result when the window has closed"
	idsFollowInput     = "it holds the ids that Distinct has passed on, which follow from its records"
	requestsMayBeMade  = "it holds the requests of an effect, which may already have been made: have the effect's function return an error for one that must not be"
)

// byHand lets --dump and the commands beside it read a table.
func byHand[K, V any](keys codec.Codec[K], values codec.Codec[V], layout graph.Layout, instead string) *graph.ByHand {
	if instead != "" {
		layout = struct{ graph.Layout }{layout} // This is no Editor.
	}
	return &graph.ByHand{Keys: jsonform.Keys(keys), Values: jsonform.Values(values), Layout: layout, Instead: instead}
}

// byHand returns nil for sliding windows, which are stored as panes.
func (a *aggregate[K, V, A]) byHand() *graph.ByHand {
	if a.kind == slidingWindows {
		return nil
	}
	bounds := func(last int64) (start, end time.Time) {
		if a.kind != sessionWindows { // A session's start is in another table.
			start = a.timeOf(a.startOf(last))
		}
		return start, a.timeOf(last + 1)
	}
	return byHand(a.from.keys, a.fold.Codec, operator.WindowLayout(bounds), windowsFollowInput)
}

// JSONForm is that of the codec.
func (p plainKeys[K]) JSONForm() jsonform.Typed[K] { return jsonform.TypedOf(p.Codec) }

// storedTime is the codec of a time as steps store it, which is how codec.Int64 stores its milliseconds.
type storedTime struct{}

func (storedTime) Append(dst []byte, at time.Time) ([]byte, error) {
	if at.IsZero() {
		return dst, errors.New("it must be a time, such as \"2026-01-31T12:00:00Z\"")
	}
	return codec.Int64.Append(dst, millisOf(at))
}

func (storedTime) Decode(src []byte) (time.Time, error) {
	millis, err := codec.Int64.Decode(src)
	return timeOf(millis), err
}
