package repair

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sort"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/state"
)

// A redrive of all waiting letters writes entries of version 1, as the first release does. Any other run writes
// version 2, which that release refuses: it would send those letters again.
const (
	sweepVersion  = 1
	rangesVersion = 2
)

// progressTopic remembers which dead letters were sent back or discarded. A group's offsets would not do: they expire, and every
// letter would then be sent again.
func (j *Job) progressTopic() string { return j.name + "-dlq-progress" }

// progressEntry is the value of a record in the progress topic.
type progressEntry struct {
	Version   int       `json:"version"`
	TopicID   uuid.UUID `json:"topic_id"` // of the dead letter topic
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Kind      string    `json:"kind"`
	// Ranges are those of an entry of version 2, whose kind is the fate of every letter in them.
	Ranges []offsetRange `json:"ranges,omitempty"`
}

// offsetRange is a first offset, and the one after the last.
type offsetRange [2]int64

func (r offsetRange) start() int64 { return r[0] }
func (r offsetRange) end() int64   { return r[1] }

// settledRange is letters that have one fate.
type settledRange struct {
	offsetRange
	fate Fate
}

// The kinds of entry of version 1. They say nothing of a letter that is in a range.
const (
	entryNext = "next" // every letter before the offset was sent, unless it has an entry of its own
	entryLeft = "left" // the letter at the offset could not be sent
	entrySent = "sent" // and now it has been
)

// progress is what has become of the letters of one partition.
type progress struct {
	partition fetch.Partition
	next      int64
	left      map[int64]bool
	// ranges are in the order of their ends. Each ends with a letter, and no letter is in two.
	ranges []settledRange
}

func (p *progress) fate(offset int64) Fate {
	i := sort.Search(len(p.ranges), func(i int) bool { return p.ranges[i].end() > offset })
	switch {
	case i < len(p.ranges) && p.ranges[i].start() <= offset:
		return p.ranges[i].fate
	case offset < p.next && !p.left[offset]:
		return Redriven
	}
	return Waiting
}

// first is the least offset that may hold a letter that is waiting.
func (p *progress) first() int64 {
	first := p.next
	for offset := range p.left {
		if p.fate(offset) == Waiting {
			first = min(first, offset)
		}
	}
	for _, r := range p.ranges {
		if r.start() <= first {
			first = max(first, r.end())
		}
	}
	return first
}

// entry returns the record that notes a step of progress.
func (p *progress) entry(topic, kind string, offset int64) *kgo.Record {
	return p.record(topic, progressEntry{Version: sweepVersion, Offset: offset, Kind: kind})
}

// rangesEntry returns the record that notes the fate of some letters. Its offset is that of one of them. A letter
// is settled once, so no later entry has the same key, and compaction keeps this one.
func (p *progress) rangesEntry(topic string, fate Fate, ranges []offsetRange) *kgo.Record {
	return p.record(topic, progressEntry{Version: rangesVersion, Offset: ranges[0].end() - 1, Kind: string(fate), Ranges: ranges})
}

func (p *progress) record(topic string, e progressEntry) *kgo.Record {
	e.TopicID, e.Partition = p.partition.TopicID, p.partition.Index
	key := fmt.Sprintf("%s/%d", e.TopicID, e.Partition)
	if e.Kind != entryNext {
		key += fmt.Sprintf("/%d", e.Offset)
	}
	value, err := json.Marshal(e)
	if err != nil {
		panic(err) // An entry holds nothing that JSON cannot express.
	}
	return &kgo.Record{Topic: topic, Key: []byte(key), Value: value}
}

// applyEntry takes in one record of the progress topic. Entries about an earlier dead letter topic count for nothing.
func applyEntry(all []*progress, value []byte) error {
	var e progressEntry
	if err := json.Unmarshal(value, &e); err != nil || e.Version != sweepVersion && e.Version != rangesVersion {
		return fmt.Errorf("%w: not a note of progress of version %d or %d", state.ErrFormat, sweepVersion, rangesVersion)
	}
	if e.Partition < 0 || int(e.Partition) >= len(all) || all[e.Partition].partition.TopicID != e.TopicID {
		return nil
	}
	switch p := all[e.Partition]; e.Kind {
	case entryNext:
		p.next = e.Offset
	case entryLeft:
		p.left[e.Offset] = true
	case entrySent:
		delete(p.left, e.Offset)
	case string(Redriven), string(Discarded):
		for _, r := range e.Ranges {
			p.ranges = append(p.ranges, settledRange{r, Fate(e.Kind)})
		}
	default:
		return fmt.Errorf("%w: a note of the kind %.40q", state.ErrFormat, e.Kind)
	}
	return nil
}

// readProgress returns the progress of each partition of the dead letter topic.
func (j *Job) readProgress(ctx context.Context, letters, notes topics.Info, open onOpen) ([]*progress, error) {
	all := make([]*progress, letters.Partitions)
	for index := range letters.Partitions {
		all[index] = &progress{partition: letters.Partition(index), left: map[int64]bool{}}
	}
	if notes.Name == "" {
		return all, nil
	}
	at := notes.Partition(0)
	log, err := j.spanOf(ctx, at)
	if err != nil {
		return nil, err
	}
	err = j.scanner(open).Scan(ctx, at, log, func(r *fetch.Record) (bool, error) {
		if err := applyEntry(all, r.Value); err != nil {
			return false, fmt.Errorf("%s at offset %d: %w", at, r.Offset, err)
		}
		return true, nil
	})
	for _, p := range all {
		p.sortRanges()
	}
	return all, err
}

func (p *progress) sortRanges() {
	slices.SortFunc(p.ranges, func(a, b settledRange) int { return cmp.Compare(a.end(), b.end()) })
}
