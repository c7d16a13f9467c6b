package sink

import (
	"cmp"
	"errors"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/sink/internal/runner"
)

// BadRecord is a destination's refusal of the record with that offset. The sink stops at it or, under
// Config.DeadLetterErrors or if cause comes from [processor.Reject], sets it aside and goes on.
func BadRecord(offset int64, cause error) error {
	return &runner.BadRecordError{Offset: offset, Err: cmp.Or(cause, errors.New("the destination refuses it"))}
}

// Stop marks an error that no retry can mend, such as a wrong password. The sink stops with it.
func Stop(cause error) error {
	return runner.Stop(cmp.Or(cause, errors.New("the destination has stopped it")))
}

// ofRecords is a sink whose destination takes the records as they were decoded.
func ofRecords[K, V any](name string, topic *processor.Topic[K, V], d runner.Destination[processor.Record[K, V]]) runner.Sink[processor.Record[K, V]] {
	type record = processor.Record[K, V]
	return runner.Sink[record]{
		Name: name, Topic: topic.Name(),
		NewConverter: func() runner.Converter[record] {
			return runner.Decoding(topic, func(r record) (record, error) { return r, nil })
		},
		Open: func(runner.Env) (runner.Destination[record], error) { return d, nil },
	}
}
