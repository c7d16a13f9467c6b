package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/termtext"
	"github.com/lockstep-streams/lockstep/sink/internal/runner"
)

// Beginnings of SQLSTATE codes.
var (
	// Connections, a read-only standby, an ended session, deadlocks, resources, locks, shutdown, the system, and a
	// prepared statement that a pooler has lost.
	passingStates = []string{"08", readOnly, "25P03", "26000", "40", "53", "55006", "55P03", "57", "58"}
	// Values, constraints, a check option, size limits, and what a trigger raises.
	recordStates = []string{"22", "23", "44", "54000", "P0001"}
	// A missing database, schema, privilege, table or primary key. A restore drops them, and brings them back one by one.
	restoringStates = []string{"3D000", "3F000", "42501", undefinedTable, "42P10"}
)

const (
	readOnly         = "25006"
	lockNotAvailable = "55P03"
	undefinedTable   = "42P01"
)

func inState(err error, beginnings ...string) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(beginnings, func(b string) bool { return strings.HasPrefix(answer.Code, b) })
}

// judge says whether an error stops the sink, or is retried.
func (d *database) judge(err error) error {
	_, isRecords := errors.AsType[*runner.BadRecordError](err)
	if err == nil || isRecords || failure.IsRefusal(err) {
		return err
	}
	_, ofOffsets := errors.AsType[offsetsError](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	// Only its text is kept. It may span lines, and its cause would be explained as a broker's.
	text := errors.New(termtext.Safe(fmt.Sprintf("%.2000s", err.Error())))
	switch {
	case d.hasClaimed.Load() && (ofOffsets || connecting) && inState(err, restoringStates...):
		return fmt.Errorf("waiting for a restore to bring lockstep_offsets back (if none is under way, restart the sink): %w", text)
	case inState(err, "") && !inState(err, passingStates...), conn.Refused(err):
		return runner.Stop(text)
	case errors.Is(err, context.Canceled):
		return context.Canceled
	}
	return text
}
