package fetch

import (
	"context"
	"fmt"
	"time"
)

// waitReportEvery is how often a scan that gets nothing says so.
const waitReportEvery = time.Second

// Span is the offsets from Start up to, and without, End.
type Span struct{ Start, End int64 }

// Wait is why a scan gets no records.
type Wait struct {
	Partition Partition
	Offset    int64
	For       time.Duration // since it last got one
	Open      bool          // an open transaction starts at the offset
}

// String ends the phrase "waiting for".
func (w Wait) String() string {
	if w.Open {
		return fmt.Sprintf("an open transaction at offset %d of %s", w.Offset, w.Partition)
	}
	return fmt.Sprintf("offset %d of %s", w.Offset, w.Partition)
}

// Scanner reads stretches of partitions. It is safe for concurrent use if OnWait is.
type Scanner struct {
	Fetcher *Fetcher
	// StopAtOpen ends a scan at an open transaction. Otherwise it waits for the outcome.
	StopAtOpen bool
	// OnWait, if set, is called each second in which nothing arrives. Its error ends the scan.
	OnWait func(Wait) error
}

// Scan visits the committed records of a span, until visit returns false or an error.
func (s Scanner) Scan(ctx context.Context, p Partition, span Span, visit func(*Record) (more bool, err error)) error {
	if span.Start >= span.End {
		return nil
	}
	wake := make(chan struct{}, 1)
	cursor := s.Fetcher.Open(p, span.Start, wake)
	defer cursor.Close()
	ticker := time.NewTicker(waitReportEvery)
	defer ticker.Stop()
	for moved := time.Now(); ctx.Err() == nil; {
		record, err := cursor.Next()
		if err != nil {
			return fmt.Errorf("reading %s at offset %d: %w", p, cursor.Position(), err)
		}
		if record != nil && record.Offset < span.End {
			if more, err := visit(record); !more || err != nil {
				return err
			}
			moved = time.Now()
			continue
		}
		ends := cursor.Ends()
		atOpen := !ends.At.IsZero() && cursor.Position() >= ends.Stable
		if cursor.Position() >= span.End || atOpen && s.StopAtOpen {
			return nil
		}
		select {
		case <-wake:
		case <-ctx.Done():
		case <-ticker.C:
			if err := s.report(Wait{p, cursor.Position(), time.Since(moved), atOpen}); err != nil {
				return err
			}
		}
	}
	return context.Cause(ctx)
}

func (s Scanner) report(wait Wait) error {
	if s.OnWait == nil || wait.For < waitReportEvery/2 {
		return nil
	}
	return s.OnWait(wait)
}
