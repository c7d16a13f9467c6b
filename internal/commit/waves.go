package commit

import "github.com/twmb/franz-go/pkg/kgo"

// The size of a wave. Each costs a round trip.
const waveRecords, waveBytes = 24_000, 3 << 20

// waves turns a batch into the producer's records, some at a time. Those take several times the memory of finished work,
// and are full of pointers that each collection would read.
type waves struct {
	batch   batch
	records *[]kgo.Record // the wave that is under way
	most    int           // records
	ends    []partEnd     // the commit records in it

	part, block int // where the next wave begins
}

type partEnd struct {
	part  *part
	index int
}

// next notes where the last wave's commit records lie, and returns the next. It implements [txn.Transaction.More].
func (w *waves) next() []kgo.Record {
	records := *w.records
	for _, end := range w.ends {
		end.part.commitOffset = records[end.index].Offset
	}
	clear(records)
	records, w.ends = records[:0], w.ends[:0]

	for bytes := 0; w.part < len(w.batch.parts) && len(records) < w.most && bytes < waveBytes; {
		p := &w.batch.parts[w.part]
		if !p.commits() {
			w.part++
			continue
		}
		var size int
		records, size = p.work.Block(records, w.block, w.batch.sealed)
		bytes += size
		if w.block++; w.block == p.work.Blocks() {
			w.ends = append(w.ends, partEnd{p, len(records) - 1})
			w.part, w.block = w.part+1, 0
		}
	}
	*w.records = records
	return records
}
