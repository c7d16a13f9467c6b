package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockstep-streams/lockstep/source/postgres/internal/catalog"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/pgoutput"
)

const (
	// idleTick is how often a quiet stream looks up. A busy one does so every --commit-interval.
	idleTick = 100 * time.Millisecond
	// statusEvery is how often PostgreSQL is told the position, and how often one that has moved without records commits.
	statusEvery = time.Second
	// silenceLimit is how long a server may say nothing although it is asked, beyond its own wal_sender_timeout.
	silenceLimit = time.Minute
)

// A session is one run of the stream.
type session struct {
	*feed
	conn  *catalog.Stream
	until pgoutput.LSN // zero for no end

	message     pgoutput.Message
	told, heard time.Time
	spoke       bool // since heard was set
	reviewIsDue bool
	cutIsDue    bool
}

// stream follows the log up to a place, and commits all of it. With watchTables it reviews them as it goes, and ends
// early if one needs a snapshot.
func (f *feed) stream(ctx context.Context, until pgoutput.LSN, watchTables bool) error {
	conn, err := f.server.Stream(ctx, f.slot(), f.Position.LSN)
	if err != nil {
		return err
	}
	defer conn.Close()
	// PostgreSQL would start later, in silence, if the slot had been moved. Now that it is held, nobody can move it.
	slot, err := f.db.Slot(ctx, f.slot())
	if err != nil {
		return err
	}
	if err := f.judgeSlot(f.Position, slot); err != nil {
		return err
	}
	f.waitFor("")
	s := &session{feed: f, conn: conn, until: until, heard: time.Now()}
	if err := s.follow(ctx, watchTables); err != nil {
		return err
	}
	if err := f.flush(ctx); err != nil {
		return err
	}
	conn.Finish(f.journal.last.Load().LSN)
	return nil
}

func (s *session) follow(ctx context.Context, watchTables bool) error {
	if err := s.tick(ctx); err != nil {
		return err
	}
	for s.InTransaction() || s.until == 0 || s.Position.LSN < s.until {
		if err := s.receive(ctx); err != nil {
			return err
		}
		if err := s.cutIfDue(ctx); err != nil {
			return err
		}
		if watchTables && s.reviewIsDue && !s.InTransaction() {
			s.reviewIsDue = false
			if err := s.review(ctx, s.Tables); err != nil || s.unread.Load() > 0 {
				return err
			}
		}
	}
	return nil
}

// receive deals with one message, or with the end of a tick.
func (s *session) receive(ctx context.Context) error {
	m, wasUrgent := &s.message, s.Urgent()
	err := s.conn.Receive(m)
	switch {
	case errors.Is(err, catalog.ErrTick):
		return s.tick(ctx)
	case err != nil:
		return fmt.Errorf("reading slot %s: %w", s.slot(), err)
	}
	s.spoke = true
	if m.Kind == pgoutput.Begin && s.until != 0 && m.Transaction.Commit >= s.until {
		return s.Reach(s.until)
	}
	if err := s.Take(m); err != nil {
		return err
	}
	if m.Kind == pgoutput.Keepalive && m.WantsReply {
		return s.tell(false)
	}
	if !wasUrgent && s.Urgent() { // The first record of a batch must not wait for an idle tick.
		return s.conn.TickAt(s.lastCut.Add(s.config.CommitInterval))
	}
	return nil
}

// tick does all that depends on the clock, which is so not read for each message.
func (s *session) tick(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	now := time.Now()
	if s.spoke {
		s.heard, s.spoke = now, false
	}
	if silence := now.Sub(s.heard); silence > silenceLimit+s.conn.Timeout {
		return fmt.Errorf("PostgreSQL has been silent for %v", silence.Round(time.Second))
	}
	if now.Sub(s.told) >= statusEvery {
		if err := s.tell(true); err != nil {
			return err
		}
	}
	pause, next := statusEvery, idleTick
	if s.Urgent() {
		pause, next = s.config.CommitInterval, min(max(s.config.CommitInterval/4, time.Millisecond), idleTick)
	}
	s.cutIsDue = s.Moved() && now.Sub(s.lastCut) >= pause
	s.reviewIsDue = now.Sub(s.reviewed) >= reviewEvery
	return s.conn.TickAt(now.Add(next))
}

// tell gives PostgreSQL the last position that is known to have committed.
func (s *session) tell(wantsReply bool) error {
	s.told = time.Now()
	return s.conn.Confirm(s.journal.last.Load().LSN, wantsReply)
}

// cutIfDue cuts a batch between two transactions, and inside one only if that alone is too large.
func (s *session) cutIfDue(ctx context.Context) error {
	due := s.TransactionBytes() > s.pace.splitAt()
	if !s.InTransaction() {
		due = s.Bytes() >= s.pace.fullAt() || s.cutIsDue && s.idle()
	}
	if !due {
		return nil
	}
	s.cutIsDue = false
	return s.hand(ctx)
}
