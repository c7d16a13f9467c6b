// Package avro is the codec for Avro in a schema registry's wire format. Package registry says how it fails.
package avro

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	hamba "github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/codec/registry"
	"github.com/lockstep-streams/lockstep/processor/codec/registry/internal/wire"
)

const (
	// maxReferences is how many schemas one may import, directly or not.
	maxReferences = 1000
	// referencePatience bounds the fetching of the job's own references.
	referencePatience = 10 * time.Second
)

// Codec returns a codec that writes with the subject's schema, and reads what was written with any schema that Avro's
// rules of resolution allow. T maps to the schema as github.com/hamba/avro says: by `avro:"name"` tags.
//
// A value that is cut short, has bytes left over or nests more than 1,000 levels deep is an error.
func Codec[T any](subject registry.Subject) (codec.Codec[T], error) {
	c := &avroCodec[T]{subject: subject, api: newAPI()}
	var err error
	if c.format, err = wire.New(subject, sr.TypeAvro, c.resolve); err != nil {
		return nil, err
	}
	if subject.Schema == "" {
		return nil, errors.New("an Avro codec needs a Schema, also to read")
	}
	if len(subject.References) == 0 {
		if _, err := c.own(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// newAPI lifts the library's limit on strings, since [check] has shown that their bytes exist. Block sizes are
// left out because some readers cannot skip them.
func newAPI() hamba.API {
	return hamba.Config{MaxByteSliceSize: -1, DisableBlockSizeHeader: true}.Freeze()
}

type avroCodec[T any] struct {
	subject registry.Subject
	format  *wire.Format[*reading]
	api     hamba.API
	parsed  atomic.Pointer[hamba.Schema]
}

// reading is how to read one writer's values.
type reading struct {
	writer, resolved hamba.Schema
	api              hamba.API // its own, so that its decoders are forgotten with it
}

// own returns the job's schema. Whatever is wrong with that is no record's fault.
func (c *avroCodec[T]) own() (hamba.Schema, error) {
	if schema := c.parsed.Load(); schema != nil {
		return *schema, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), referencePatience)
	defer cancel()
	schema, err := newParser(c.subject.Client).parse(ctx, sr.Schema{Schema: c.subject.Schema, References: c.subject.References})
	if err != nil {
		return nil, codec.Unavailable(fmt.Errorf("the job's own Avro schema: %w", err))
	}
	c.parsed.Store(&schema)
	return schema, nil
}

func (c *avroCodec[T]) resolve(ctx context.Context, text sr.Schema) (*reading, error) {
	own, err := c.own()
	if err != nil {
		return nil, err
	}
	writer, err := newParser(c.subject.Client).parse(ctx, text)
	if err != nil {
		return nil, err
	}
	r := &reading{writer: writer, resolved: own, api: newAPI()}
	if writer.Fingerprint() != own.Fingerprint() {
		if r.resolved, err = hamba.NewSchemaCompatibility().Resolve(own, writer); err != nil {
			return nil, fmt.Errorf("it cannot be read as the job's schema: %w", err)
		}
	}
	return r, nil
}

func (c *avroCodec[T]) Append(dst []byte, v T) ([]byte, error) {
	schema, err := c.own()
	if err != nil {
		return dst, err
	}
	if dst, err = c.format.Append(dst, nil); err != nil {
		return dst, err
	}
	encoded, err := c.api.Marshal(schema, v)
	return append(dst, encoded...), err
}

func (c *avroCodec[T]) Decode(src []byte) (v T, err error) {
	r, src, err := c.format.Cut(src)
	if err == nil {
		err = check(r.writer, src)
	}
	if err == nil {
		err = r.api.Unmarshal(r.resolved, src, &v)
	}
	return v, err
}

// parser parses one schema. The library's default cache of names is global, and would mix the versions of a type.
type parser struct {
	client *sr.Client
	names  hamba.SchemaCache
	seen   map[sr.SchemaReference]bool
}

func newParser(client *sr.Client) *parser {
	return &parser{client: client, seen: map[sr.SchemaReference]bool{}}
}

func (p *parser) parse(ctx context.Context, schema sr.Schema) (hamba.Schema, error) {
	for _, ref := range schema.References {
		if p.seen[ref] {
			continue
		}
		if p.seen[ref] = true; len(p.seen) > maxReferences {
			return nil, fmt.Errorf("it has more than %d references", maxReferences)
		}
		// A schema that was deleted softly still serves those that import it.
		found, err := p.client.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), ref.Subject, ref.Version)
		if err != nil {
			return nil, codec.Unavailable(fmt.Errorf("schema registry, version %d of subject %q: %w", ref.Version, ref.Subject, err))
		}
		if _, err := p.parse(ctx, found.Schema); err != nil {
			return nil, err
		}
	}
	return hamba.ParseWithCache(schema.Schema, "", &p.names)
}
