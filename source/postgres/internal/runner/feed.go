package runner

import (
	"context"
	"time"

	"github.com/lockstep-streams/lockstep/source/postgres/internal/catalog"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/position"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/translate"
)

// A feed is the PostgreSQL side of one attempt.
type feed struct {
	*task
	*translate.Translator
	journal *journal
	db      *catalog.DB

	inFlight bool // the journal has a batch
	lastCut  time.Time
	reviewed time.Time
}

// run returns nil only at the end, under UntilEnd.
func (f *feed) run(ctx context.Context, stored position.State) (err error) {
	if f.db, err = f.server.Connect(ctx); err != nil {
		return err
	}
	defer f.db.Close()
	if err := f.setUp(ctx, stored); err != nil {
		return err
	}
	for streamed := false; err == nil; {
		if err := f.review(ctx, f.Tables); err != nil {
			return err
		}
		switch atEnd := streamed && f.end != 0 && f.Position.LSN >= f.end; {
		case f.unread.Load() > 0:
			err = f.load(ctx)
		case atEnd: // The review comes after the stream, which may have shown a partition that is gone.
			return f.flush(ctx)
		default:
			streamed, err = true, f.stream(ctx, f.end, true)
		}
	}
	return err
}

// idle reports whether the journal could take a batch at once.
func (f *feed) idle() bool {
	select {
	case <-f.journal.committed:
		f.inFlight = false
	default:
	}
	return !f.inFlight
}

func (f *feed) awaitCommit(ctx context.Context) error {
	if f.idle() {
		return ctx.Err()
	}
	select {
	case <-f.journal.committed:
		f.inFlight = false
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// hand gives the journal all that has happened, once the batch before has committed.
func (f *feed) hand(ctx context.Context) error {
	if err := f.awaitCommit(ctx); err != nil {
		return err
	}
	f.journal.batches <- f.Cut()
	f.inFlight, f.lastCut = true, time.Now()
	return nil
}

// flush returns when all that has happened has committed.
func (f *feed) flush(ctx context.Context) error {
	if f.Moved() {
		if err := f.hand(ctx); err != nil {
			return err
		}
	}
	return f.awaitCommit(ctx)
}
