package state

import "time"

// Loader applies a log's records to a copy. It buffers them until Save, after which a crash can resume from there
// at the latest. It belongs to one goroutine.
type Loader struct {
	copy  *Copy
	run   run
	at    Position
	table string // of a global table's records, with its zero byte

	lastKey, lastValue []byte
	lastOffset         int64
	unmarked           bool
}

// Load starts applying changelog records.
func (c *Copy) Load() *Loader { return &Loader{copy: c, at: c.Position()} }

// LoadInto starts applying the records of a user's topic, as they are, to one table.
func (c *Copy) LoadInto(table string) *Loader {
	return &Loader{copy: c, at: c.Position(), table: table + "\x00"}
}

// Add buffers one record. A null value is a delete.
func (l *Loader) Add(offset int64, key, value []byte) error {
	stored := value
	if l.table == "" {
		if err := checkRecord(key, value); err != nil {
			return err
		}
		stored = value[min(1, len(value)):]
	}
	add(&l.run, l.table, key, stored, value != nil)
	l.lastKey, l.lastValue = append(l.lastKey[:0], key...), append(l.lastValue[:0], value...)
	l.lastOffset, l.unmarked = offset, true
	return nil
}

// Buffered is the memory taken by the records that await Save.
func (l *Loader) Buffered() int { return l.run.size() }

// Save writes the buffered records together with the offset to read next.
func (l *Loader) Save(next int64, caughtUp time.Time) error {
	if l.unmarked {
		mark := MarkOf(l.lastOffset, l.lastKey, l.lastValue)
		l.at.Last, l.unmarked = &mark, false
	}
	l.at.Next, l.at.CaughtUp = next, caughtUp
	err := l.run.save(l.copy, l.at)
	if cap(l.run.data) > ingestFrom {
		l.run = run{} // A follower that has caught up needs little.
	}
	return err
}
