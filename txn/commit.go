package txn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Outcome is what became of a transaction.
type Outcome string

// The outcomes.
const (
	Committed Outcome = "committed"
	Aborted   Outcome = "aborted" // the commit was never asked for, or was refused
	Unknown   Outcome = "unknown" // the commit was asked for, and no answer says what became of it
)

// commitTimeout bounds one commit. By then the brokers have aborted a transaction that was still open.
const commitTimeout = Timeout + 5*time.Second

var (
	errEmpty        = errors.New("a transaction needs at least one record") // kgo does not end one without.
	errEpochChanged = errors.New("the producer's epoch changed during the transaction")
)

// Transaction is what commits together.
type Transaction struct {
	// Records name their topics and partitions. There must be at least one. Commit sets their offsets.
	Records []kgo.Record
	// More, if set, is called whenever the records so far have been acknowledged, until it returns none. It may use
	// their memory again. So a large transaction need not be held as records all at once.
	More func() []kgo.Record
	// Offsets may be empty.
	Offsets []Offset
	// Generation returns the member id and the generation under which to send the offsets, or an error if the work
	// may no longer be committed. It is required with offsets, unless the producer is [Config.Standalone].
	//
	// At the first call, refusal is nil. If the group refuses the offsets because a round has just ended, the
	// transaction stays open and Generation is called again with that error. It must then wait for a newer
	// generation, or fail.
	Generation func(ctx context.Context, refusal error) (memberID string, generation int32, err error)
	// Verify, if set, runs when every record has been acknowledged. Its error forbids the commit.
	Verify func() error
}

// Commit runs one transaction. The error is nil exactly if the outcome is [Committed].
// Unless it is, the records may be in use until the Producer is closed.
func (p *Producer) Commit(ctx context.Context, t Transaction) (Outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	if err := p.prepare(ctx, t); err != nil {
		return Aborted, err
	}
	err := p.client.EndTransaction(ctx, kgo.TryCommit)
	refused := errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.TransactionAbortable)
	switch {
	case err == nil:
		return Committed, nil
	case errors.Is(err, kerr.OperationNotAttempted):
		return Aborted, err
	case refused && !p.unanswered.Any(): // Otherwise an earlier try may have committed.
		return Aborted, fmt.Errorf("the commit was refused: %w", err)
	}
	return Unknown, fmt.Errorf("ending the transaction: %w", err)
}

func (p *Producer) prepare(ctx context.Context, t Transaction) error {
	if len(t.Records) == 0 {
		return errEmpty
	}
	if err := p.client.BeginTransaction(); err != nil {
		return err
	}
	before, err := p.epoch(ctx)
	if err != nil {
		return err
	}
	// The offsets go first, so that a process that is no longer a member writes nothing.
	if len(t.Offsets) > 0 {
		if err := p.sendOffsets(ctx, before, t); err != nil {
			return err
		}
	}
	for records := t.Records; len(records) > 0; records = t.More() {
		if err := p.produce(ctx, records); err != nil {
			return err
		}
		if t.More == nil {
			break
		}
	}
	// After some sequence errors kgo takes a new epoch and retries in silence. That aborts the offsets.
	after, err := p.epoch(ctx)
	switch {
	case err != nil:
		return err
	case after != before:
		return errEpochChanged
	case t.Verify != nil:
		return t.Verify()
	}
	return nil
}

type epoch struct {
	id     int64
	number int16
}

func (p *Producer) epoch(ctx context.Context) (e epoch, err error) {
	e.id, e.number, err = p.client.ProducerID(ctx)
	return e, err
}

// produce counts the promises itself, since Flush does not wait for that of a record which failed before it was buffered.
func (p *Producer) produce(ctx context.Context, records []kgo.Record) error {
	var failed error
	left, done := len(records), make(chan struct{})
	promise := func(r *kgo.Record, err error) { // kgo calls one promise at a time.
		if err != nil && failed == nil {
			failed = fmt.Errorf("writing to %s[%d]: %w", r.Topic, r.Partition, err)
		}
		left--
		if left == 0 {
			close(done)
		}
	}
	for i := range records {
		p.client.Produce(ctx, &records[i], promise)
	}
	if err := p.client.Flush(ctx); err != nil {
		return fmt.Errorf("waiting for the brokers to take the records: %w", err)
	}
	<-done
	return failed
}
