package entries

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/text/unicode/norm"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/operate"
	"github.com/lockstep-streams/lockstep/state"
	"github.com/lockstep-streams/lockstep/txn"
)

const (
	// batchOverhead is the most that a batch and one record in it take beside the record's key and value.
	batchOverhead = 100
	// recordOverhead is the memory that a record takes, beside its bytes, until its transaction has ended.
	recordOverhead = 240
)

// change is what some edits come to. It is one transaction, and so is held in memory.
type change struct {
	before *snapshot
	editor graph.Editor
	place  *placement
	room   int64 // the memory that is left

	records []kgo.Record
	touched map[int32]bool
	shown   bytes.Buffer

	added, changed, deleted, unchanged, expired int

	// The key whose edits are at hand, and the line that has been applied to each task's entry for it.
	key   []byte
	lines map[int32]int
}

// apply adds an edit to the change. Those of one key must follow each other.
func (c *change) apply(e edit) error {
	stored, err := c.before.under(e.Key)
	if err != nil {
		return err
	}
	var holders []int32
	for _, h := range stored {
		holders = append(holders, h.task)
	}
	task, err := c.place.choose(e, holders)
	if err != nil {
		return err
	}
	if c.lines == nil || !bytes.Equal(c.key, e.Key) {
		c.key, c.lines = e.Key, map[int32]int{}
	}
	if earlier, twice := c.lines[task]; twice {
		return fmt.Errorf("it has the same key as line %d: keep one of them", earlier)
	}
	c.lines[task] = e.Line
	old := held{task: task}
	if i := slices.Index(holders, task); i >= 0 {
		old = stored[i]
	}
	if len(stored) == 0 {
		if err := c.noteLookalike(e.Key); err != nil {
			return err
		}
	}
	if e.Value == nil {
		return c.delete(old)
	}
	return c.put(old, graph.Entry{Key: e.Key, Value: e.Value, Expires: e.Expires})
}

// noteLookalike says so if the table has a key that differs from a new one only in how its accents are encoded, which
// some editors change. Both may be meant, since Kafka tells them apart.
func (c *change) noteLookalike(key []byte) error {
	if !slices.ContainsFunc(key, func(b byte) bool { return b >= utf8.RuneSelf }) {
		return nil
	}
	keys := c.before.table.ByHand.Keys
	shown, err := keys.Show(key)
	if err != nil {
		return err
	}
	for _, form := range []norm.Form{norm.NFC, norm.NFD} {
		if form.IsNormal(shown.JSON) {
			continue
		}
		other, err := keys.Parse(form.Bytes(shown.JSON))
		if err != nil {
			continue
		}
		if stored, err := c.before.under(other); err != nil {
			return err
		} else if len(stored) > 0 {
			return operate.PrintJSON(&c.shown, "Note: the table has another key that looks the same, with its accents encoded differently, as ", shown.JSON)
		}
	}
	return nil
}

func (c *change) delete(old held) error {
	if !old.live {
		c.unchanged++
		return nil
	}
	c.deleted++
	return c.write(old, nil, c.editor.Delete(old.Key, old.stored))
}

func (c *change) put(old held, wanted graph.Entry) error {
	at := c.before.moment(old.task)
	writes, err := c.editor.Put(wanted, old.stored, at)
	if err != nil {
		return err
	}
	next, live, err := c.editor.Open(wanted.Key, writes[0].Value, at)
	switch {
	case err != nil:
		return err
	case !live && old.live:
		return c.delete(old)
	case !live:
		c.expired++
		return nil
	case !old.live:
		c.added++
	case old.Expires.Equal(next.Expires) && c.before.table.ByHand.Values.Alike(old.Value, next.Value):
		c.unchanged++
		return nil
	default:
		c.changed++
	}
	return c.write(old, &next, writes)
}

// write replaces an entry with the next, which is nil for none.
func (c *change) write(old held, next *graph.Entry, writes []graph.Write) error {
	log := c.before.changelog
	for _, w := range writes {
		r := kgo.Record{Topic: log.Name, Partition: old.task}
		if r.Key, r.Value = changelog.Entry(w.Table.Name, w.Key, w.Value); w.Value == nil {
			r.Value = nil
		}
		size := len(r.Key) + len(r.Value)
		if limit := log.MaxBytesToSend() - batchOverhead; size > limit {
			return fmt.Errorf("%d bytes is more than the %d that topic %s takes (max.message.bytes, segment.bytes)", size, limit, log.Name)
		}
		c.records = append(c.records, r)
		c.room -= int64(size + recordOverhead)
	}
	c.touched[old.task] = true
	if old.live {
		if err := c.show("- ", old.Entry, old.task); err != nil {
			return err
		}
	}
	if next != nil {
		if err := c.show("+ ", *next, old.task); err != nil {
			return err
		}
	}
	if int64(c.shown.Len()) > c.room {
		return fmt.Errorf("the changes are one transaction, and only about %d fit into --memory: raise it, or load the file in parts", c.added+c.changed+c.deleted-1)
	}
	return nil
}

func (c *change) show(sign string, e graph.Entry, task int32) error {
	l, err := show(c.before.table, e)
	if err != nil {
		return err
	}
	l.Task = &task
	return operate.PrintJSON(&c.shown, sign, l)
}

// summary counts what became of the edits.
func (c *change) summary() string {
	if c.lines == nil {
		return "the file has no entries"
	}
	text := fmt.Sprintf("%d added, %d changed, %d deleted", c.added, c.changed, c.deleted)
	if c.unchanged > 0 {
		text += fmt.Sprintf(", %d already so", c.unchanged)
	}
	if c.expired > 0 {
		text += fmt.Sprintf(", %d left out as expired", c.expired)
	}
	return text
}

// transaction ends each task's writes as a worker would: with the next commit record, and offsets that name it.
func (c *change) transaction() (records []kgo.Record, offsets []txn.Offset) {
	records = c.records
	for _, partition := range slices.Sorted(maps.Keys(c.touched)) {
		task := c.before.tasks[partition]
		next := task.Last
		next.Number++
		records = append(records, kgo.Record{Topic: task.Changelog.Topic, Partition: partition, Key: []byte(state.CommitKey), Value: next.Encode()})
		for _, source := range task.Sources {
			if at := next.PlaceIn(source); at != nil {
				offsets = append(offsets, txn.Offset{Topic: at.Topic, Partition: partition, Offset: at.Offset, Metadata: next.OffsetMetadata()})
			}
		}
	}
	return records, offsets
}
