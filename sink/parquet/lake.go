package parquet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"sync/atomic"

	"github.com/lockstep-streams/lockstep/sink/internal/runner"
	"github.com/lockstep-streams/lockstep/sink/parquet/internal/table"
)

const (
	// version is that of receipts and of the owner file.
	version = 1
	// writersAtOnce is how many files a worker makes at the same time.
	writersAtOnce = 4
	// draftShare and writerShare divide --memory into the rows that drafts hold, and the row groups of all writers.
	draftShare, writerShare = 16, 4
)

// files is a folder or a bucket. Names are relative to it, with slashes. Errors say where they happened, and those
// that need an operator are marked with [runner.Stop].
type files interface {
	// create is durable when it returns. Nobody sees part of the file.
	create(ctx context.Context, name string, write func(io.Writer) error) error
	// read is for small files.
	read(ctx context.Context, name string) (content []byte, found bool, err error)
	exists(ctx context.Context, name string) (bool, error)
	// move is durable too, and nobody sees part of the new file. It does nothing if the old one is missing.
	move(ctx context.Context, from, to string) (found bool, err error)
	// list returns the names within a folder.
	list(ctx context.Context, folder string) ([]string, error)
	// remove succeeds if the file is missing.
	remove(ctx context.Context, name string) error
	// locate says where a file is, for messages.
	locate(name string) string
	close()
}

func openFiles(address string, env runner.Env) (files, error) {
	u, err := url.Parse(address)
	switch {
	case err != nil:
		return nil, errors.New("the URL cannot be parsed: write file:///PATH or s3://BUCKET/PREFIX, with %25 for a percent sign") // The cause may quote a key.
	case u.User != nil:
		return nil, errors.New("the URL holds a login: give keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	case u.Fragment != "":
		return nil, errors.New("the URL holds a #: write that as %23")
	case u.Scheme == "file":
		return openFolder(u)
	case u.Scheme == "s3":
		return openBucket(u, env)
	}
	return nil, fmt.Errorf("the URL %q is neither file:///PATH nor s3://BUCKET/PREFIX", address)
}

// A lake is where one worker lands one topic.
type lake struct {
	files       files
	schema      *table.Schema
	sink, topic string
	home        string // the folder of all that is not for readers
	scratch     string // a local directory
	log         *slog.Logger

	maxBytes, draftMemory, writerMemory int64

	openDrafts atomic.Int64
	writers    chan struct{}
}

func newLake(f files, schema *table.Schema, topic string, maxBytes int64, env runner.Env) *lake {
	return &lake{
		files: f, schema: schema, sink: env.Config.Job, topic: topic, home: "_lockstep/" + escape(topic), scratch: env.Dir, log: env.Log,
		maxBytes: maxBytes, draftMemory: env.Config.Memory / draftShare, writerMemory: env.Config.Memory / writerShare / writersAtOnce,
		writers: make(chan struct{}, writersAtOnce),
	}
}

func (l *lake) describe(context.Context) ([]string, error) {
	rows := []string{l.files.locate(""), "COLUMN\tTYPE"}
	for _, c := range l.schema.Columns() {
		rows = append(rows, c.Path+"\t"+c.Type)
	}
	return rows, nil
}

// put creates a small file.
func (l *lake) put(ctx context.Context, name string, content []byte) error {
	return l.files.create(ctx, name, func(out io.Writer) error {
		_, err := out.Write(content)
		return err
	})
}
