// Package wire reads and writes the header of Confluent's wire format, and asks the registry what it needs for that.
// It is the one place that decides whether a failure is the record's fault. All of it is safe for concurrent use.
package wire

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/codec/registry"
)

// patience keeps a silent registry from passing for a stuck handler.
const patience = 10 * time.Second

// Format frames values of one subject. S is what its codec makes of a writer's schema.
type Format[S any] struct {
	subject registry.Subject
	kind    sr.SchemaType
	prepare func(context.Context, sr.Schema) (S, error)
	own     memo[int]
	writers memo[S]
}

// New returns a Format, and contacts nobody. It calls prepare once for each schema that it meets.
func New[S any](subject registry.Subject, kind sr.SchemaType, prepare func(context.Context, sr.Schema) (S, error)) (*Format[S], error) {
	switch {
	case subject.Client == nil:
		return nil, errors.New("a registry.Subject needs a Client")
	case subject.Name != "" && subject.Schema == "":
		return nil, fmt.Errorf("subject %q needs a Schema to write with", subject.Name)
	}
	return &Format[S]{subject: subject, kind: kind, prepare: prepare}, nil
}

// Append appends the header. The index is that of a Protobuf message within its file, and otherwise nil.
func (f *Format[S]) Append(dst []byte, index []int) ([]byte, error) {
	id, err := f.own.get(0, f.ownID)
	if err != nil {
		return dst, codec.Unavailable(err)
	}
	return new(sr.ConfluentHeader).AppendEncode(dst, id, index)
}

func (f *Format[S]) ownID(ctx context.Context) (int, error) {
	s := f.subject
	if s.Name == "" {
		return 0, errors.New("a registry.Subject needs a Name to write under")
	}
	schema := sr.Schema{Schema: s.Schema, Type: f.kind, References: s.References}
	found, err := s.Client.LookupSchema(ctx, s.Name, schema)
	if answer, ok := errors.AsType[*sr.ResponseError](err); ok && answer.StatusCode == http.StatusNotFound {
		if !s.Register {
			return 0, fmt.Errorf("subject %q lacks this build's schema: register it, or set Subject.Register: %w", s.Name, err)
		}
		found.ID, err = s.Client.RegisterSchema(ctx, s.Name, schema, -1, -1)
	}
	if err == nil && found.ID <= 0 {
		err = errors.New("the answer has no id")
	}
	if err != nil {
		return 0, fmt.Errorf("schema registry, subject %q: %w", s.Name, err)
	}
	return found.ID, nil
}

// Cut returns the schema that a value was written with, and what follows its id.
func (f *Format[S]) Cut(src []byte) (writer S, rest []byte, err error) {
	id, rest, err := new(sr.ConfluentHeader).DecodeID(src)
	if err != nil {
		return writer, nil, errors.New("not in the schema registry's format: it must start with a zero byte and a schema's id")
	}
	writer, err = f.writers.get(id, func(ctx context.Context) (S, error) { return f.fetch(ctx, id) })
	if err != nil {
		err = fmt.Errorf("schema %d: %w", id, err)
	}
	return writer, rest, err
}

func (f *Format[S]) fetch(ctx context.Context, id int) (none S, err error) {
	if id <= 0 || id > 1<<31-1 {
		return none, errors.New("no schema can have this id") // A registry's answer to it would not be the one below.
	}
	schema, err := f.subject.Client.SchemaByID(ctx, id)
	// Only the registry's own code blames the record. A bare 404 may come from a proxy, or from a wrong URL.
	if answer, ok := errors.AsType[*sr.ResponseError](err); ok && answer.ErrorCode == sr.ErrSchemaNotFound.Code {
		return none, fmt.Errorf("the registry does not have it: %w", err)
	}
	switch {
	case err != nil:
		return none, codec.Unavailable(fmt.Errorf("schema registry: %w", err))
	case schema.Schema == "":
		return none, codec.Unavailable(errors.New("schema registry: the answer has no schema"))
	case schema.Type != f.kind:
		return none, fmt.Errorf("it is of the format %s, not %s", schema.Type, f.kind)
	}
	return f.prepare(ctx, schema)
}

// Unread is the prepare function of a format whose values decode without their writer's schema.
func Unread(context.Context, sr.Schema) (struct{}, error) { return struct{}{}, nil }
