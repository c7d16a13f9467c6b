package catalog

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/pgoutput"
)

// finishPatience bounds the wait for a server to take the last position.
const finishPatience = 2 * time.Second

// ErrTick says that the time given to [Stream.TickAt] has come.
var ErrTick = errors.New("tick")

// Stream is a session that holds a slot, and is sent its changes.
type Stream struct {
	conn *pgconn.PgConn
	// Timeout is the server's wal_sender_timeout. While it is busy, it may listen only twice in that time.
	Timeout time.Duration
}

// Stream starts one, with the transactions that commit at a place or later. The publication is named like the slot.
func (s Server) Stream(ctx context.Context, slot string, from pgoutput.LSN) (*Stream, error) {
	r, err := s.Replicate(ctx)
	if err != nil {
		return nil, err
	}
	stream := &Stream{conn: r.Conn}
	if err := stream.start(ctx, slot, from); err != nil {
		r.Close()
		return nil, fmt.Errorf("starting to read slot %s: %w", slot, err)
	}
	return stream, nil
}

func (s *Stream) start(ctx context.Context, slot string, from pgoutput.LSN) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	results, err := s.conn.Exec(ctx, `SELECT setting FROM pg_catalog.pg_settings WHERE name = 'wal_sender_timeout'`).ReadAll()
	if err != nil {
		return err
	}
	for _, row := range results[0].Rows {
		millis, _ := strconv.Atoi(string(row[0]))
		s.Timeout = time.Duration(millis) * time.Millisecond
	}
	command := fmt.Sprintf(`START_REPLICATION SLOT %s LOGICAL %s (proto_version '1', publication_names '%[1]s')`, slot, from)
	if err := s.send(&pgproto3.Query{String: command}); err != nil {
		return err
	}
	for {
		answer, err := s.conn.ReceiveMessage(ctx)
		switch answer := answer.(type) {
		case nil:
			return err
		case *pgproto3.ErrorResponse:
			return pgconn.ErrorResponseToPgError(answer)
		case *pgproto3.CopyBothResponse:
			return nil
		}
	}
}

func (s *Stream) send(message pgproto3.FrontendMessage) error {
	if err := s.conn.Conn().SetWriteDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	s.conn.Frontend().Send(message)
	return s.conn.Frontend().Flush()
}

// TickAt makes Receive fail with [ErrTick] from that time on, once it has used up what it had read ahead.
func (s *Stream) TickAt(at time.Time) error { return s.conn.Conn().SetReadDeadline(at) }

// Receive fills m with the next message, whose rows are valid until the next call.
func (s *Stream) Receive(m *pgoutput.Message) error {
	for {
		// Watching a context would cost more than the message. A read that times out can be taken up again.
		answer, err := s.conn.ReceiveMessage(context.Background())
		switch answer := answer.(type) {
		case *pgproto3.CopyData:
			if err := m.Parse(answer.Data); err != nil {
				return failure.Refuse("%w", err)
			}
			return nil
		case *pgproto3.ErrorResponse:
			return pgconn.ErrorResponseToPgError(answer)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return errors.New("the server has ended the stream")
		case nil:
			if timeout, ok := errors.AsType[net.Error](err); pgconn.Timeout(err) || ok && timeout.Timeout() {
				return ErrTick
			}
			return err
		}
	}
}

// Confirm lets the server discard its log before a place.
func (s *Stream) Confirm(safe pgoutput.LSN, wantsReply bool) error {
	return s.send(&pgproto3.CopyData{Data: pgoutput.Status(safe, time.Now(), wantsReply)})
}

// Finish confirms a last place, and waits until the server has taken it and let go of the slot. If that fails, the
// next stream confirms it.
func (s *Stream) Finish(safe pgoutput.LSN) {
	err := errors.Join(s.Confirm(safe, false), s.send(&pgproto3.CopyDone{}), s.TickAt(time.Now().Add(finishPatience)))
	for err == nil {
		var answer pgproto3.BackendMessage
		answer, err = s.conn.ReceiveMessage(context.Background())
		if _, ready := answer.(*pgproto3.ReadyForQuery); ready {
			return
		}
	}
}

// Close ends the session.
func (s *Stream) Close() { closeConn(s.conn) }
