package runner

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/sinkformat"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/state"
)

// The journal of a sink into a database has an entry for each record that was set aside. Its key is asidePrefix, the
// topic's id and the offset in 8 bytes, and its value is the byte [state.Version].
const asidePrefix = "set-aside\x00"

// laneOffset is a record's place in the input or in a redrive topic.
type laneOffset struct {
	topic  uuid.UUID
	offset int64
}

func (o laneOffset) key() string {
	return asidePrefix + string(binary.BigEndian.AppendUint64(o.topic[:], uint64(o.offset)))
}

// parseAside reads an entry of the journal, and reports whether it is of this kind.
func parseAside(key, value []byte) (o laneOffset, is bool, err error) {
	rest, is := strings.CutPrefix(string(key), asidePrefix)
	if !is {
		return o, false, nil
	}
	if len(rest) != len(o.topic)+8 || !slices.Equal(value, []byte{state.Version}) {
		return o, true, fmt.Errorf("%w: the entry %q", state.ErrFormat, key)
	}
	copy(o.topic[:], rest)
	o.offset = int64(binary.BigEndian.Uint64(key[len(key)-8:]))
	return o, true, nil
}

// setAside is the records ahead of the database's offsets that have a letter. There are such after a crash between
// the two commits, and after the database was restored.
type setAside struct {
	*task
	journal *journal // nil until there is one
	ahead   map[laneOffset]bool
	// optional says that the database keeps the letters too, and denied that Kafka does not let the sink write them.
	optional, denied bool
}

func (s *setAside) has(l *lane, offset int64) bool {
	return len(s.ahead) > 0 && s.ahead[laneOffset{l.topic.ID, offset}]
}

func (t *task) readSetAside(ctx context.Context, inputs []topics.Info, offsets []int64, optional bool) (*setAside, error) {
	s := &setAside{task: t, ahead: map[laneOffset]bool{}, optional: optional}
	topic, err := t.lookUp(ctx, t.journalTopic())
	if err != nil || t.id.Partition >= topic.Partitions {
		return s, err
	}
	if err := s.open(ctx); err != nil || s.denied {
		return s, err
	}
	from := map[uuid.UUID]int64{}
	for i, in := range inputs {
		from[in.ID] = offsets[i]
	}
	return s, t.scan(ctx, s.journal.record.Changelog, s.journal.span, func(r *fetch.Record) (bool, error) {
		o, is, err := parseAside(r.Key, r.Value)
		if next, isRead := from[o.topic]; is && isRead && o.offset >= next {
			s.ahead[o] = true
		}
		return true, err
	})
}

func (s *setAside) open(ctx context.Context) error {
	topic, err := s.createJournal(ctx)
	if err == nil {
		s.journal, err = s.openJournal(ctx, topic, sinkformat.Database)
	}
	if err == nil {
		return changelog.Judge(s.journal.record).Err()
	}
	return s.unlessOptional(err)
}

// unlessOptional lets a sink that has never written a letter to Kafka go on without the right to.
func (s *setAside) unlessOptional(err error) error {
	if !s.optional || !conn.Refused(err) || s.journal != nil && s.journal.record.Last.Number > 0 {
		return err
	}
	s.denied = true
	s.trouble.Report("dead letters stay in the database alone, and cannot be sent back, until the sink has the ACLs that --plan lists", err)
	return nil
}

// commitLetters commits a letter for each bad entry that has none.
func commitLetters[T any](ctx context.Context, s *setAside, lanes []*lane, l *lane, entries []entry[T]) error {
	var needy []*entry[T]
	for i := range entries {
		if e := &entries[i]; e.bad != nil && !e.hasLetter && !e.superseded {
			needy = append(needy, e)
		}
	}
	if len(needy) == 0 || s.denied {
		return nil
	}
	if s.journal == nil {
		if err := s.open(ctx); err != nil || s.denied {
			return err
		}
		if s.journal.record.Last.Number > 0 {
			return fmt.Errorf("%s has entries that the takeover did not find", s.journal.record.Changelog)
		}
	}
	var records []kgo.Record
	for _, e := range needy {
		letter, err := s.journal.letter(ctx, &e.record, e.bad)
		if err != nil {
			return s.unlessOptional(err)
		}
		records = append(records, letter, s.journal.entry(laneOffset{l.topic.ID, e.place}.key(), []byte{state.Version}))
	}
	if err := s.journal.commit(ctx, placesOf(lanes), nil, records); err != nil {
		return s.unlessOptional(err)
	}
	for _, e := range needy {
		e.hasLetter = true
	}
	s.toldOfLetters()
	return nil
}
