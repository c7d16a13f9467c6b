package engine

import "time"

// Restorer applies a log's records to a copy. It buffers them until Save, after which a crash can resume from there
// at the latest. It belongs to one goroutine.
type Restorer struct {
	copy   *Copy
	run    run
	at     Position
	prefix string // of the one table that takes every record; empty if the records name their tables

	// The last record, whose fingerprint is taken only when it is saved.
	lastKey, lastValue []byte
	lastOffset         int64
	added              bool // since the last Save
}

// Restore starts applying records: those of a changelog or, if a table is named, any records as they are to that table.
func (c *Copy) Restore(table string) *Restorer {
	r := &Restorer{copy: c, at: c.Position()}
	if table != "" {
		r.prefix = table + "\x00"
	}
	return r
}

// Add buffers one record. A null value is a delete.
func (r *Restorer) Add(offset int64, key, value []byte) error {
	stored := value
	if r.prefix == "" {
		if err := checkRecord(key, value); err != nil {
			return err
		}
		if value != nil {
			stored = value[1:]
		}
	}
	add(&r.run, r.prefix, key, stored, value != nil)
	r.lastKey = append(r.lastKey[:0], key...)
	r.lastValue = append(r.lastValue[:0], value...)
	r.lastOffset, r.added = offset, true
	return nil
}

// Buffered is the memory taken by the records that await Save.
func (r *Restorer) Buffered() int { return r.run.size() }

// Saved is the position as of the last Save.
func (r *Restorer) Saved() Position { return r.at }

// Save writes the buffered records together with the offset to read next.
func (r *Restorer) Save(next int64, caughtUp time.Time) error {
	if r.added {
		last := FingerprintOf(r.lastOffset, r.lastKey, r.lastValue)
		r.at.Last, r.added = &last, false
	}
	r.at.Next, r.at.CaughtUp = next, caughtUp
	halfFull := len(r.run.data) > cap(r.run.data)/2
	err := r.run.save(r.copy, r.at)
	if cap(r.run.data) > ingestFrom && !halfFull {
		r.run = run{} // A follower that has caught up needs little.
	}
	return err
}
