package nexmark

import (
	"fmt"
	"hash/maphash"
	"sync"
)

// An Answer is a query's right outputs. It keeps only their hashes, since they run to gigabytes.
type Answer struct {
	query   Query
	rows    map[uint64]int32 // how often each key and value is due
	count   int              // of the rows that are due
	updates int              // the number of outputs on the way to them, where the query fixes it
}

var seed = maphash.MakeSeed()

func hashRow(key, value []byte) uint64 {
	return maphash.Comparable(seed, [2]uint64{maphash.Bytes(seed, key), maphash.Bytes(seed, value)})
}

// add notes one row, which may have any one of the values.
func (a *Answer) add(key string, values ...[]byte) {
	a.count++
	for _, value := range values {
		a.rows[hashRow([]byte(key), value)]++
	}
}

// A Checker compares outputs with an answer. It is safe for concurrent use.
type Checker struct {
	answer  *Answer
	refines bool

	mu             sync.Mutex
	seen           map[uint64]int32  // by row, if outputs are final
	latest         map[string]uint64 // each key's row, if outputs replace each other
	outputs, right int
	fault          error // the first
}

// NewChecker returns a checker that has seen no output. Each output must be a row of the answer, once, unless the
// query has updates: then each key's last output must be. A job that refines may update the rows of windows too.
func (a *Answer) NewChecker(refines bool) *Checker {
	c := &Checker{answer: a, refines: refines && a.query.Windowed}
	if a.query.Updates || c.refines {
		c.latest = map[string]uint64{}
	} else {
		c.seen = map[uint64]int32{}
	}
	return c
}

// Observe judges one output. Those of one key must come in order.
func (c *Checker) Observe(key, value []byte) {
	row := hashRow(key, value)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outputs++
	if c.latest != nil {
		c.replace(key, value, row)
		return
	}
	c.seen[row]++
	if c.seen[row] > c.answer.rows[row] {
		c.blame(key, value, "wrong or repeated")
		return
	}
	c.right++
}

func (c *Checker) replace(key, value []byte, row uint64) {
	before, found := c.latest[string(key)]
	if found && before == row && !c.refines {
		c.blame(key, value, "repeated")
	}
	if found && c.answer.rows[before] > 0 {
		c.right--
	}
	if c.answer.rows[row] > 0 {
		c.right++
	}
	if value == nil {
		delete(c.latest, string(key))
	} else {
		c.latest[string(key)] = row
	}
}

func (c *Checker) blame(key, value []byte, why string) {
	if c.fault == nil {
		c.fault = fmt.Errorf("the output %.400q under the key %.100q is %s", value, key, why)
	}
}

// Progress returns the number of outputs so far, and whether more of them could not improve the verdict.
func (c *Checker) Progress() (outputs int, decided bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.outputs, c.fault != nil || c.right == c.answer.count && len(c.latest) <= c.right
}

// Err returns nil if the outputs so far are the whole answer, and nothing else.
func (c *Checker) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fault != nil {
		return c.fault
	}
	for key, row := range c.latest {
		if c.answer.rows[row] == 0 {
			return fmt.Errorf("%d keys end with a wrong value, such as %.100q", len(c.latest)-c.right, key)
		}
	}
	if c.right != c.answer.count {
		return fmt.Errorf("%d of %d rows are missing", c.answer.count-c.right, c.answer.count)
	}
	if c.answer.updates > 0 && c.outputs != c.answer.updates {
		return fmt.Errorf("there are %d updates, want %d", c.outputs, c.answer.updates)
	}
	return nil
}
