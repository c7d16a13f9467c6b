package sink_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep-streams/lockstep/sink"
)

// memory is a database that refuses a note of two lines, as the folder does.
type memory struct {
	mu        sync.Mutex
	tokens    map[string]string
	positions map[string]sink.Position
	notes     []string
}

func newMemory() *memory {
	return &memory{tokens: map[string]string{}, positions: map[string]sink.Position{}}
}

func (m *memory) Claim(_ context.Context, p sink.Partition, first sink.Position) (sink.Position, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, known := m.positions[p.ID]; !known {
		m.positions[p.ID] = first
	}
	m.tokens[p.ID] = p.Token
	return m.positions[p.ID], nil
}

func (m *memory) Write(_ context.Context, b sink.Batch[string, string]) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	at := m.positions[b.ID]
	if m.tokens[b.ID] != b.Token || at.Offset != b.From {
		return errors.New("fenced")
	}
	var notes []string
	for _, r := range b.Records {
		if strings.Contains(r.Value, "\n") {
			return sink.BadRecord(r.Offset, errors.New("a note must be one line"))
		}
		notes = append(notes, r.Value)
	}
	m.notes, m.positions[b.ID] = append(m.notes, notes...), sink.Position{TopicID: at.TopicID, Offset: b.Next}
	return nil
}

func (m *memory) read() ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.notes), nil
}

func (f folder) read() (notes []string, err error) {
	names, err := filepath.Glob(filepath.Join(string(f), "*.txt"))
	for _, name := range names {
		text, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		notes = append(notes, strings.Fields(string(text))...)
	}
	return notes, err
}

// mishaps fail the first calls of each method: once before it has any effect, and once after.
type mishaps struct {
	mu    sync.Mutex
	calls map[string]int // nil if nothing fails
	err   error
}

func (m *mishaps) around(method string, call func() error) error {
	m.mu.Lock()
	number := 0
	if m.calls != nil {
		m.calls[method]++
		number = m.calls[method]
	}
	m.mu.Unlock()
	switch number {
	case 1:
		return m.err
	case 3:
		_ = call() // The answer is lost.
		return m.err
	}
	return call()
}

type failingDatabase struct {
	*memory
	*mishaps
}

func (f failingDatabase) Claim(ctx context.Context, p sink.Partition, first sink.Position) (at sink.Position, err error) {
	err = f.around("Claim", func() error { at, err = f.memory.Claim(ctx, p, first); return err })
	return at, err
}

func (f failingDatabase) Write(ctx context.Context, b sink.Batch[string, string]) error {
	return f.around("Write", func() error { return f.memory.Write(ctx, b) })
}

type failingStore struct {
	folder
	*mishaps
}

func (f failingStore) Begin(ctx context.Context, name string) (sink.Draft[string, string], error) {
	d, err := f.folder.Begin(ctx, name)
	return failingDraft{d, f.mishaps}, err
}

func (f failingStore) Publish(ctx context.Context, receipt []byte) error {
	return f.around("Publish", func() error { return f.folder.Publish(ctx, receipt) })
}

type failingDraft struct {
	sink.Draft[string, string]
	*mishaps
}

func (f failingDraft) Add(ctx context.Context, r record) (full bool, err error) {
	err = f.around("Add", func() error { full, err = f.Draft.Add(ctx, r); return err })
	return full, err
}

func (f failingDraft) Seal(ctx context.Context) (receipt []byte, err error) {
	err = f.around("Seal", func() error { receipt, err = f.Draft.Seal(ctx); return err })
	return receipt, err
}
