package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/parquet-go/parquet-go"
)

// sinkBacklog is long enough that a worker's start counts for little.
func (t *trial) sinkBacklog() payments {
	return payments{count: t.count(10_000_000), accounts: t.count(100_000), partitions: partitions}
}

// A paymentRow is what a sink makes of a payment.
type paymentRow struct {
	Account string `parquet:"account"`
	ID      string `parquet:"id"`
	Cents   int64  `parquet:"cents"`
}

// copyText returns the payments' rows in the text format of COPY.
func (p payments) copyText() (text []byte) {
	for r := range p.records(p.newLedger()) {
		id, rest, _ := bytes.Cut(bytes.TrimPrefix(r.Value, []byte(`{"id":"`)), []byte(`","cents":`))
		cents, _, _ := bytes.Cut(rest, []byte(","))
		text = fmt.Appendf(text, "%s\t%s\t%s\n", r.Key, id, cents)
	}
	return text
}

// A lineSum sums up the lines that are written to it, whatever their order. Each write must hold whole lines.
type lineSum struct {
	count  int
	hashes uint64
}

var lineSeed = maphash.MakeSeed()

func (s *lineSum) Write(text []byte) (int, error) {
	for line := range bytes.Lines(text) {
		s.count, s.hashes = s.count+1, s.hashes+maphash.Bytes(lineSeed, line)
	}
	return len(text), nil
}

// sameRows returns nil if read writes just the lines of want.
func sameRows(want []byte, read func(io.Writer) error) error {
	var right, got lineSum
	_, _ = right.Write(want)
	if err := read(&got); err != nil {
		return err
	}
	if got != right {
		return fmt.Errorf("the %d rows are not those of the %d payments", got.count, right.count)
	}
	return nil
}

// insertsBacklog times one COPY of the rows, and then the sink, into the same empty table.
func insertsBacklog(ctx context.Context, t *trial) error {
	p := t.sinkBacklog()
	if _, err := t.preloadPayments(ctx, p); err != nil {
		return err
	}
	rows := p.copyText()
	return withPostgres(ctx, func(url string) error {
		session, err := pgx.Connect(ctx, url)
		if err != nil {
			return err
		}
		defer session.Close(ctx)
		const emptyTable = `DROP TABLE IF EXISTS payments; CREATE TABLE payments (account text, id text, cents bigint); CHECKPOINT`
		if _, err := session.Exec(ctx, emptyTable); err != nil {
			return err
		}
		start := time.Now()
		if _, err := session.PgConn().CopyFrom(ctx, bytes.NewReader(rows), "COPY payments FROM STDIN"); err != nil {
			return err
		}
		t.record("copy", figures{"rate": float64(p.count) / time.Since(start).Seconds()})
		if _, err := session.Exec(ctx, emptyTable); err != nil {
			return err
		}
		return t.deploy(ctx, deployment{input: p.topic(), isSink: true, flags: []string{"--database", url}}, func(ctx context.Context, f *fleet) error {
			measured, err := f.timeBacklog(ctx, backlog{records: p.count, progress: func() (int, error) { return landed(ctx, session) }})
			if err != nil {
				return err
			}
			t.record("", measured)
			return sameRows(rows, func(out io.Writer) error {
				_, err := session.PgConn().CopyTo(ctx, out, "COPY payments TO STDOUT") // PostgreSQL sends each row by itself.
				return err
			})
		})
	})
}

// landed sums the sink's offsets.
func landed(ctx context.Context, session *pgx.Conn) (records int, err error) {
	var begun bool
	if err = session.QueryRow(ctx, `SELECT to_regclass('lockstep_offsets') IS NOT NULL`).Scan(&begun); begun {
		err = session.QueryRow(ctx, `SELECT coalesce(sum(next_offset), 0) FROM lockstep_offsets`).Scan(&records)
	}
	return records, err
}

// archiveBacklog times the archive and then the ledger, both from their launch, since the archive commits only at the end of each file.
func archiveBacklog(ctx context.Context, t *trial) error {
	p := t.sinkBacklog()
	if _, err := t.preloadPayments(ctx, p); err != nil {
		return err
	}
	dir := filepath.Join(t.scratch, "lake")
	defer os.RemoveAll(dir)
	d := deployment{input: p.topic(), isSink: true, flags: []string{"--to", "file://" + dir, "--until-end"}}
	err := t.deploy(ctx, d, func(ctx context.Context, f *fleet) error {
		start := time.Now()
		w, err := f.start("only", false)
		if err != nil {
			return err
		}
		err = await(ctx, "the archive to end", f.patience, func() (int, bool) {
			w.usage()
			files, _ := os.ReadDir(dir)
			return len(files), !w.running()
		})
		if err != nil {
			return err
		}
		t.record("", figures{"whole": float64(p.count) / time.Since(start).Seconds(), "cpu": float64(w.usage().Microseconds()) / float64(p.count), "memory": w.peak})
		return sameRows(p.copyText(), func(out io.Writer) error { return readLake(dir, out) })
	})
	if err != nil {
		return err
	}
	archive := t.program
	defer func() { t.program = archive }()
	if t.program, err = t.build(ctx, t.side, ledgerJob); err != nil {
		return err
	}
	if err := t.ledgerBacklog(ctx, "ledger", p, deployment{}); err != nil {
		return err
	}
	t.record("ledger", figures{"whole": float64(p.count) / t.result.Figures["ledger/seconds"]})
	return nil
}

func readLake(dir string, out io.Writer) error {
	files, err := filepath.Glob(filepath.Join(dir, "*.parquet"))
	for _, file := range files {
		rows, reading := parquet.ReadFile[paymentRow](file)
		for _, row := range rows {
			fmt.Fprintf(out, "%s\t%s\t%d\n", row.Account, row.ID, row.Cents)
		}
		err = errors.Join(err, reading)
	}
	return err
}
