package engine

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
)

// sort orders the items by key, and those of one key by age. Each table is sorted apart, on the bytes that follow
// what its keys have in common.
func (r *run) sort() {
	type part struct{ size, next int }
	tables := map[string]*part{}
	var name []byte
	var current *part
	partOf := func(item runItem) *part {
		if key := r.key(item); current == nil || !bytes.HasPrefix(key, name) {
			name = key[:bytes.IndexByte(key, 0)+1]
			current = tables[string(name)]
			if current == nil {
				current = new(part)
				tables[string(name)] = current
			}
		}
		return current
	}
	for _, item := range r.items {
		partOf(item).size++
	}
	end := 0
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		tables[name].next = end
		end += tables[name].size
	}
	r.items, r.spare = slices.Grow(r.spare[:0], end)[:end], r.items
	for _, item := range r.spare {
		p := partOf(item)
		r.items[p.next] = item
		p.next++
	}
	for _, p := range tables {
		r.sortTable(r.items[p.next-p.size:p.next], r.spare[:p.size])
	}
}

func (r *run) sortTable(items, spare []runItem) {
	shared := r.key(items[0])
	for _, item := range items {
		for key := r.key(item); !bytes.HasPrefix(key, shared); {
			shared = shared[:min(len(shared)-1, len(key))]
		}
	}
	for i := range items {
		var head [8]byte
		copy(head[:], r.key(items[i])[len(shared):])
		items[i].head = binary.BigEndian.Uint64(head[:])
	}
	byKeyAndAge := func(a, b runItem) int {
		if a.head != b.head {
			return cmp.Compare(a.head, b.head)
		}
		return cmp.Or(bytes.Compare(r.key(a), r.key(b)), cmp.Compare(a.at, b.at))
	}
	if len(items) < radixFrom {
		slices.SortFunc(items, byKeyAndAge)
		return
	}
	sortByHead(items, spare)
	for from, to := 0, 0; from < len(items); from = to {
		for to < len(items) && items[to].head == items[from].head {
			to++
		}
		if to-from > 1 {
			slices.SortFunc(items[from:to], byKeyAndAge)
		}
	}
}

// radixFrom is the number of items from which counting is quicker than comparing.
const radixFrom = 256

// sortByHead is a stable radix sort, a byte at a time. It passes over the bytes in which all heads agree.
func sortByHead(items, spare []runItem) {
	var counts [8][256]int32
	for _, item := range items {
		for b := range counts {
			counts[b][byte(item.head>>(8*b))]++
		}
	}
	from, to := items, spare
	for b := range counts {
		places := &counts[b]
		if int(places[byte(items[0].head>>(8*b))]) == len(items) {
			continue
		}
		next := int32(0)
		for value, count := range places {
			places[value], next = next, next+count
		}
		for _, item := range from {
			place := &places[byte(item.head>>(8*b))]
			to[*place] = item
			*place++
		}
		from, to = to, from
	}
	copy(items, from)
}
