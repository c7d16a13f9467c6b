package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

const (
	// Each transaction of the log inserts five orders, updates the first four, and deletes the fifth.
	ordersEach, changesEach = 5, 10

	createOrders = `CREATE TABLE orders (id bigint PRIMARY KEY, customer int NOT NULL, cents bigint NOT NULL, status text NOT NULL, placed timestamptz NOT NULL, note text)`
	insertOrders = `INSERT INTO orders SELECT n, n %% 1000, n, 'placed', '2026-01-01Z'::timestamptz + n * interval '1 s', md5(n::text) FROM generate_series(%s) n`
	writeOrders  = `DO $$ BEGIN FOR low IN 1..%d BY 5 LOOP
		%s;
		UPDATE orders SET cents = -cents, status = 'refunded' WHERE id = ANY (ARRAY[low, low + 1, low + 2, low + 3]);
		DELETE FROM orders WHERE id = low + 4;
		COMMIT;
	END LOOP; END $$`
)

// changeLog times a side on a log that was written while it was stopped. Each gets a fresh server, and the same statements.
func changeLog(ctx context.Context, t *trial) error {
	transactions := t.count(150_000)
	return withPostgres(ctx, func(url string) error {
		db, err := pgx.Connect(ctx, url)
		if err != nil {
			return err
		}
		defer db.Close(ctx)
		return t.deploy(ctx, deployment{input: url, inputFlag: "--database", partitions: 1}, func(ctx context.Context, f *fleet) error {
			if err := f.createSlot(ctx, db); err != nil {
				return err
			}
			before, err := f.stableEnd(ctx)
			if err != nil {
				return err
			}
			insert := fmt.Sprintf(insertOrders, "low, low + 4")
			for _, sql := range []string{`SET synchronous_commit = off; SET enable_seqscan = off`, fmt.Sprintf(writeOrders, transactions*ordersEach, insert), `CHECKPOINT`} {
				if _, err := db.Exec(ctx, sql); err != nil {
					return err
				}
			}
			changes := transactions * changesEach
			measured, err := f.timeBacklog(ctx, backlog{records: changes, progress: func() (int, error) {
				end, err := f.stableEnd(ctx) // It also counts Lockstep's markers, of which there is one in thousands of records.
				return min(end-before, changes), err
			}})
			if err != nil {
				return err
			}
			t.record("", measured)
			if err := f.awaitRest(ctx, 0, func() {}); err != nil {
				return err
			}
			var checker changeChecker
			if err := t.readAll(ctx, f.output, checker.observe); err != nil {
				return err
			}
			return checker.verdict(changes)
		})
	})
}

// createSlot runs the side until it has written a row of its snapshot and one of its stream. Their ids are negative.
func (f *fleet) createSlot(ctx context.Context, db *pgx.Conn) error {
	if _, err := db.Exec(ctx, createOrders+"; ALTER TABLE orders SET (autovacuum_enabled = off); "+fmt.Sprintf(insertOrders, "-1, -1")); err != nil {
		return err
	}
	w, err := f.start("only", false)
	if err != nil {
		return err
	}
	awaitRecords := func(want int) error {
		return await(ctx, "the first records", f.patience, func() (int, bool) {
			seen := 0
			err := f.readAll(ctx, f.output, func(_, _ []byte) { seen++ })
			return seen, seen >= want && err == nil
		})
	}
	if err := awaitRecords(1); err != nil {
		return err
	}
	if _, err := db.Exec(ctx, fmt.Sprintf(insertOrders, "-2, -2")); err != nil {
		return err
	}
	if err := awaitRecords(2); err != nil {
		return err
	}
	return w.stop(ctx, f.patience)
}

// stableEnd is how far a reader of committed records can read the output, which has one partition.
func (f *fleet) stableEnd(ctx context.Context) (int, error) {
	ends, err := f.admin.ListCommittedOffsets(ctx, f.output)
	return int(ends[f.output][0].Offset), errors.Join(err, ends.Error())
}

// An orderChange is what is checked of a change. Its op is Lockstep's word.
type orderChange struct {
	op        string
	id, cents int64
}

// loggedChange returns the nth change of the log.
func loggedChange(n int) orderChange {
	first, step := int64(n/changesEach*ordersEach+1), int64(n%changesEach)
	switch {
	case step < ordersEach:
		return orderChange{"insert", first + step, first + step}
	case step < changesEach-1:
		return orderChange{"update", first + step - ordersEach, -(first + step - ordersEach)}
	}
	return orderChange{"delete", first + ordersEach - 1, 0}
}

// A changeChecker requires the log's changes in their order, in either side's format.
type changeChecker struct {
	seen  int
	fault error
}

var debeziumOps = map[string]string{"c": "insert", "u": "update", "d": "delete"}

func (c *changeChecker) observe(key, value []byte) {
	type order struct{ ID, Cents int64 }
	var v struct {
		Op         string
		Row, After order
	}
	var k order
	if json.Unmarshal(key, &k.ID) != nil {
		_ = json.Unmarshal(key, &k) // Failing that, the id is zero, and wrong.
	}
	if k.ID < 0 || c.fault != nil {
		return
	}
	err := json.Unmarshal(value, &v)
	got := orderChange{cmp.Or(debeziumOps[v.Op], v.Op), k.ID, cmp.Or(v.Row, v.After).Cents}
	if want := loggedChange(c.seen); err != nil || got != want {
		c.fault = fmt.Errorf("change %d should be %v, and is %s %.300s", c.seen, want, key, value)
	}
	c.seen++
}

func (c *changeChecker) verdict(changes int) error {
	if c.fault == nil && c.seen != changes {
		return fmt.Errorf("the topic has %d changes, and the log %d", c.seen, changes)
	}
	return c.fault
}
