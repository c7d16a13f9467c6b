package engine

import (
	"bytes"
	"context"
	"errors"
	"iter"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"
)

// ingestFrom is the size from which a run is written as an sstable, which is several times as fast as a batch
// but costs a file and a flush.
const ingestFrom = 256 << 10

// run collects writes to one copy, and writes them sorted, deduplicated and all at once with their position.
type run struct {
	data    []byte
	items   []runItem
	spare   []runItem // for sorting
	fetched byte      // keeps the compiler from dropping the reads of [run.fetch]
}

// runItem locates a key and, after it, a value.
type runItem struct {
	head             uint64 // the first bytes at which the run's keys differ, so that most comparisons touch no data
	at               uint32
	keySize, valSize int32 // a negative value size is a delete
}

const runItemSize = 24

func (r *run) size() int { return len(r.data) + len(r.items)*runItemSize }

func add[K string | []byte](r *run, head string, key K, value []byte, present bool) {
	item := runItem{at: uint32(len(r.data)), keySize: int32(len(head) + len(key)), valSize: -1}
	r.data = append(append(r.data, head...), key...)
	if present {
		r.data = append(r.data, value...)
		item.valSize = int32(len(value))
	}
	r.items = append(r.items, item)
}

func (r *run) key(i runItem) []byte { return r.data[i.at:][:i.keySize] }

func (r *run) value(i runItem) []byte { return r.data[i.at:][i.keySize:][:i.valSize] }

// latest yields the last write of each key of a sorted run, with its key in Pebble.
func (r *run) latest(c *Copy) iter.Seq2[[]byte, runItem] {
	return func(yield func([]byte, runItem) bool) {
		var key []byte
		for i, item := range r.items {
			if i%fetchAhead == 0 {
				r.fetch(r.items[i:min(i+fetchAhead, len(r.items))])
			}
			if i+1 < len(r.items) && item.head == r.items[i+1].head && bytes.Equal(r.key(item), r.key(r.items[i+1])) {
				continue
			}
			key = c.key(key[:0], "", r.key(item))
			if !yield(key, item) {
				return
			}
		}
	}
}

const fetchAhead = 64

// fetch brings items into the processor's cache. Sorted, they lie all over the data, and in a tight loop the waits
// for memory overlap. That takes a fifth off BenchmarkSavingARun.
func (r *run) fetch(items []runItem) {
	var sum byte
	for _, item := range items {
		sum += r.data[item.at] + r.data[int(item.at)+int(item.keySize+max(item.valSize, 0))-1]
	}
	r.fetched = sum
}

// save writes the run and the position that follows it, and empties the run.
//
// Every run holds the position's key. An ingested one therefore overlaps whatever earlier batches left in the
// memtable, and Pebble flushes those first: no crash can keep a later run without an earlier one.
func (r *run) save(c *Copy, at Position) error {
	add(r, positionKey, "", position{c.Source(), at}.encode(), true)
	r.sort()
	// If the database fails, the write goes on after this call has returned. So it owns the buffers until it succeeds.
	writing := *r
	*r = run{}
	write := writing.commit
	if len(writing.data) >= ingestFrom {
		write = writing.ingest
	}
	if err := c.db.write(func(p *pebble.DB) error { return write(p, c) }); err != nil {
		return err
	}
	*r = run{data: writing.data[:0], items: writing.items[:0], spare: writing.spare}
	c.db.mu.Lock()
	defer c.db.mu.Unlock()
	c.at = at
	return nil
}

func (r *run) commit(p *pebble.DB, c *Copy) error {
	batch := p.NewBatchWithSize(len(r.data) + len(r.items)*(prefixSize+4) + 64)
	defer batch.Close()
	err := r.each(c, func(k, v []byte) error { return batch.Set(k, v, nil) }, func(k []byte) error { return batch.Delete(k, nil) })
	if err != nil {
		return err
	}
	return batch.Commit(pebble.NoSync)
}

func (r *run) ingest(p *pebble.DB, c *Copy) error {
	path := c.db.files.PathJoin(c.db.path, ingestFolder, uuid.NewString()+".sst")
	file, err := c.db.files.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	table := sstable.NewWriter(objstorageprovider.NewFileWritable(file), c.db.options.MakeWriterOptions(0, p.TableFormat()))
	if err := errors.Join(r.each(c, table.Set, table.Delete), table.Close()); err != nil {
		return err
	}
	return p.Ingest(context.Background(), []string{path})
}

func (r *run) each(c *Copy, set func(key, value []byte) error, remove func(key []byte) error) (err error) {
	for key, item := range r.latest(c) {
		if item.valSize < 0 {
			err = remove(key)
		} else {
			err = set(key, r.value(item))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
