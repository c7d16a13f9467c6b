package randomjob

import (
	"strconv"
	"strings"
	"time"

	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/testing/reference"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// epoch is a case's time zero, in 2021. Every number up to 20 divides it, so windows start where the case has them.
const epoch = 232_792_560 * 7000

// zone has its midnight at the epoch.
var zone = time.FixedZone("", -epoch/1000%(24*60*60))

// brokenPromises is the topic in which a job's own functions report that time has not kept its word.
const brokenPromises = "broken-promises"

func timeAt(millis int64) time.Time { return time.UnixMilli(epoch + millis) }

func millisOf(t time.Time) int64 { return t.UnixMilli() - epoch }

func duration(millis int64) time.Duration { return time.Duration(millis) * time.Millisecond }

// topicName is the name that a case's topic has for a job.
func topicName(job, name string) string { return job + "-" + name }

// outputName keeps a stream that nothing reads from being written to its own input.
func outputName(job, stream string) string { return topicName(job, "out-"+stream) }

func topic(job, name string) *processor.Topic[string, string] {
	return processor.NewTopic(topicName(job, name), codec.String, codec.String)
}

// stamp separates the value of an input with an EventTime from its time.
const stamp = "^"

// text is a value without its stamp.
func text(value string) string {
	value, _, _ = strings.Cut(value, stamp)
	return value
}

// stampOf gives no value the time zero, and a value without a stamp another time: it depends on the value.
func stampOf(value string) time.Time {
	_, after, _ := strings.Cut(value, stamp)
	if millis, err := strconv.ParseInt(after, 10, 64); err == nil {
		return timeAt(millis)
	}
	return timeAt(int64(len(value)))
}

// message is an input record as its producer writes it.
func message(c *reference.Case, in reference.Input) processor.Message[string, string] {
	m := processor.Message[string, string]{
		Key: in.Key, Value: in.Value, NullKey: in.Key == "", Tombstone: in.Value == "", Timestamp: timeAt(in.Time), Partition: new(int32(in.Partition)),
	}
	if from, _ := makerOf(c, in.Topic); from.By == reference.ByValue && !m.Tombstone {
		m.Value, m.Timestamp = in.Value+stamp+strconv.FormatInt(in.Time, 10), timeAt(0)
	}
	return m
}

// output describes a record that a job wrote. Only a null one may pass for an empty key or value.
func output(topic string, key, value []byte) reference.Output {
	show := func(raw []byte) string {
		if raw != nil && len(raw) == 0 {
			return "(empty)"
		}
		return string(raw)
	}
	return reference.Output{Topic: topic, Key: show(key), Value: show(value)}
}

// deadLetter describes a dead letter by what does not depend on the engine's formats.
func deadLetter(job, source string, key, value []byte) reference.Output {
	if rekey, found := names.RekeyOf(job, source); found {
		return reference.Output{Topic: reference.DeadLetters, Key: rekey, Value: string(key)}
	}
	if input, found := strings.CutPrefix(source, topicName(job, "")); found {
		return reference.Output{Topic: reference.DeadLetters, Key: input, Value: string(key) + "=" + text(string(value))}
	}
	step, _, _ := strings.Cut(source, "/") // A join's letter names one of its tables.
	return reference.Output{Topic: reference.DeadLetters, Key: step}
}
