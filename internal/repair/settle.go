package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// One transaction ends at either of these.
	transactionLetters = 1000
	transactionBytes   = 8 << 20
	// redriveTimeout is how long a redrive that is killed can keep a topic's readers waiting.
	redriveTimeout = 30 * time.Second
)

// redriveID is outside the workers' ids, which they fence on finding no member behind them. A discard has it too, so
// that no letter can be both sent and discarded.
func (j *Job) redriveID() string { return j.name + ":redrive" }

// settler gives waiting letters a fate, in transactions that also note that it has.
type settler struct {
	*mailbox
	only Selection
	fate Fate
	// prepare returns the record that a letter leads to, if any, and false if the letter must go on waiting.
	prepare func(context.Context, *DeadLetter) (record *kgo.Record, ok bool, err error)
	// verify, if set, runs before each transaction ends. Its error forbids the commit.
	verify func(context.Context) error
	// once makes it an error if a letter that is chosen by its id has the fate already.
	once   bool
	limits map[string]int   // the largest batch of each topic that is written
	capped map[string]error // why a topic's limit could not be raised

	producer *kgo.Client
	pending  []*kgo.Record
	ranges   []offsetRange // of the pending letters, unless the note of how far a redrive has come stands for them
	bytes    int
	seen     int // letters, since the last transaction
	unsaved  int // those of them that get the fate
	settled  int
}

// run settles the chosen letters, and returns for how many that has committed. The progress topic must exist.
func (s *settler) run(ctx context.Context) (settled int, err error) {
	if s.producer, err = s.newProducer(); err != nil {
		return 0, err
	}
	defer s.producer.Close()
	if err := s.takeOver(ctx); err != nil {
		return 0, err
	}
	if err := s.checkIDs(ctx); err != nil {
		return 0, err
	}
	for _, p := range s.progress {
		if err := s.settlePartition(ctx, p); err != nil {
			return s.settled, err
		}
	}
	return s.settled, nil
}

// checkIDs refuses an id that names no letter, or one that can no longer have the fate.
func (s *settler) checkIDs(ctx context.Context) error {
	return s.eachByID(ctx, s.only.IDs, func(d *DeadLetter) error {
		if d.Fate != Waiting && (d.Fate != s.fate || s.once) {
			return fmt.Errorf("letter %s was already %s", d.ID, d.Fate)
		}
		return nil
	})
}

func (s *settler) newProducer() (*kgo.Client, error) {
	return kgo.NewClient(append(slices.Clone(s.connect),
		kgo.TransactionalID(s.redriveID()),
		kgo.TransactionTimeout(redriveTimeout),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.StopProducerOnDataLossDetected(),
		kgo.AlwaysRetryEOF(), // The settings have worked, so a broker that hangs up is restarting.
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 { return int32(max(512, min(s.limits[topic], maxRecordBytes))) }),
	)...)
}

// takeOver fences any other redrive or discard, and only then reads what has become of the letters.
func (s *settler) takeOver(ctx context.Context) (err error) {
	if _, _, err := s.producer.ProducerID(ctx); err != nil {
		return fmt.Errorf("starting transactions as %s: %w", s.redriveID(), err)
	}
	s.progress, err = s.readProgress(ctx, s.letters, s.notes, awaitOpen)
	return err
}

// sweeps reports whether the run sends back all that it can, so that one offset says how far it has come.
func (s *settler) sweeps() bool { return s.fate == Redriven && s.only.everything() }

func (s *settler) settlePartition(ctx context.Context, p *progress) error {
	err := s.each(ctx, p, s.only, false, func(d *DeadLetter) error {
		record, ok, err := s.prepare(ctx, d)
		if err != nil {
			return err
		}
		if record != nil {
			s.pending, s.bytes = append(s.pending, record), s.bytes+batchSize(record)
		}
		s.note(p, d, ok)
		if s.seen >= transactionLetters || s.bytes >= transactionBytes {
			return s.commit(ctx, p)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.commit(ctx, p)
}

// note adds to the next transaction whether a letter gets the fate.
func (s *settler) note(p *progress, d *DeadLetter, settled bool) {
	offset := d.ID.Offset
	s.seen++
	if settled {
		s.unsaved++
	}
	switch last := len(s.ranges) - 1; {
	case s.sweeps():
		if leftBefore := p.left[offset]; !settled && !leftBefore {
			s.pending = append(s.pending, p.entry(s.notes.Name, entryLeft, offset))
		} else if settled && leftBefore {
			s.pending = append(s.pending, p.entry(s.notes.Name, entrySent, offset))
		}
		p.next = max(p.next, offset+1)
	case !settled:
	case last >= 0 && s.ranges[last].end() == d.gapFrom:
		s.ranges[last] = offsetRange{s.ranges[last].start(), offset + 1}
	default:
		s.ranges = append(s.ranges, offsetRange{d.gapFrom, offset + 1})
	}
}

// commit sends the pending records with the note of progress. An interrupt lets it finish, since a transaction that is
// left open blocks readers.
func (s *settler) commit(ctx context.Context, p *progress) error {
	records, count := s.pending, s.unsaved
	if len(s.ranges) > 0 {
		records = append(records, p.rangesEntry(s.notes.Name, s.fate, s.ranges))
	} else if len(records) > 0 {
		records = append(records, p.entry(s.notes.Name, entryNext, p.next))
	}
	s.pending, s.ranges, s.bytes, s.seen, s.unsaved = nil, nil, 0, 0, 0
	if len(records) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), redriveTimeout)
	defer cancel()
	err := s.send(ctx, records)
	if err == nil && s.verify != nil {
		err = s.verify(ctx)
	}
	if err == nil {
		err = s.producer.EndTransaction(ctx, kgo.TryCommit)
	} else if !displaced(err) {
		_ = s.producer.EndTransaction(ctx, kgo.TryAbort) // Failing that, it times out.
	}
	if displaced(err) {
		return fmt.Errorf("another redrive or discard of job %s has taken over, or this one's transaction timed out: %w", s.name, err)
	} else if err != nil {
		return fmt.Errorf("committing that dead letters are %s: %w", s.fate, err)
	}
	s.settled += count
	return nil
}

func (s *settler) send(ctx context.Context, records []*kgo.Record) error {
	if err := s.producer.BeginTransaction(); err != nil {
		return err
	}
	id, epoch, err := s.producer.ProducerID(ctx)
	if err != nil {
		return err
	}
	for _, result := range s.producer.ProduceSync(ctx, records...) {
		if result.Err != nil {
			return fmt.Errorf("writing to %s[%d]: %w", result.Record.Topic, result.Record.Partition, result.Err)
		}
	}
	// kgo may take a new epoch without failing a record, which aborts what was sent before.
	nowID, nowEpoch, err := s.producer.ProducerID(ctx)
	if err == nil && (nowID != id || nowEpoch != epoch) {
		return kerr.InvalidProducerEpoch
	}
	return err
}

func displaced(err error) bool {
	return errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch)
}
