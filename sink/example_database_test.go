package sink_test

import (
	"context"
	"database/sql"
	"errors"
	"log"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/sink"
)

var notes = processor.NewTopic("notes", codec.String, codec.String)

const createTables = `
	CREATE TABLE IF NOT EXISTS notes (note text);
	CREATE TABLE IF NOT EXISTS positions (id text PRIMARY KEY, token text, topic_id text, next bigint)`

type tables struct{ db *sql.DB }

func (t tables) Claim(ctx context.Context, p sink.Partition, first sink.Position) (at sink.Position, err error) {
	err = t.db.QueryRowContext(ctx, `
		INSERT INTO positions VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET token = $2
		RETURNING topic_id, next`, p.ID, p.Token, first.TopicID, first.Offset).Scan(&at.TopicID, &at.Offset)
	return at, err
}

func (t tables) Write(ctx context.Context, b sink.Batch[string, string]) error {
	tx, err := t.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It fails after a commit.
	// If another worker has claimed the partition, there is no such row, and so an error.
	err = tx.QueryRowContext(ctx, `UPDATE positions SET next = $1 WHERE id = $2 AND token = $3 AND next = $4 RETURNING id`,
		b.Next, b.ID, b.Token, b.From).Scan(new(string))
	if err != nil {
		return err
	}
	for _, r := range b.Records {
		if r.Tombstone {
			return sink.BadRecord(r.Offset, errors.New("a note needs a value"))
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO notes VALUES ($1)`, r.Value); err != nil {
			return err
		}
	}
	return tx.Commit()
}

func ExampleToDatabase() {
	db, err := sql.Open("pgx", "postgres://db.internal/notes") // or any other driver that the program imports
	if err == nil {
		_, err = db.Exec(createTables)
	}
	if err != nil {
		log.Fatal(err)
	}
	processor.Main(processor.Named("notes"), sink.ToDatabase(sink.DatabaseOptions{}, notes, tables{db}))
}
