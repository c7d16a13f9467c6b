package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/termtext"
)

// review says what the consumption waits for, and opens partitions that were added.
// It fails only if the brokers refuse the user: any other trouble may pass.
func (c *consumption) review(ctx context.Context) error {
	asking, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	var err error
	if c.untilEnd {
		err = c.client.Ping(asking)
	} else {
		err = c.openPartitions(asking)
	}
	if conn.Refused(err) || ctx.Err() != nil {
		return err
	}
	if err != nil && !c.silent {
		fmt.Fprintln(c.messages, "still trying:", termtext.Safe(conn.Explain(err).Error()))
	}
	if c.silent = err != nil; c.silent {
		return nil
	}
	for _, r := range c.reading {
		ends := r.cursor.Ends()
		switch {
		case ends.Stable >= ends.High || r.cursor.Position() < ends.Stable:
		case ends.Stable != r.blockedAt: // most transactions end in a moment
			r.blockedAt, r.named = ends.Stable, false
		case !r.named:
			r.named = true
			fmt.Fprintf(c.messages, "waiting for %s, open in %v at offset %d\n", c.nameTransaction(asking, r), r.partition, r.blockedAt)
		}
	}
	return nil
}

// nameTransaction describes the transaction that blocks r, as closely as the brokers will tell this user.
func (c *consumption) nameTransaction(ctx context.Context, r *reading) string {
	admin := kadm.NewClient(c.client)
	producers, _ := admin.DescribeProducers(ctx, kadm.TopicsSet{c.topic: {r.partition.Index: {}}})
	for _, producer := range producers.SortedProducers() {
		if producer.CurrentTxnStartOffset != r.blockedAt {
			continue
		}
		transactions, _ := admin.ListTransactions(ctx, []int64{producer.ProducerID}, nil)
		if ids := transactions.TransactionalIDs(); len(ids) > 0 {
			return fmt.Sprintf("transaction %q", ids[0])
		}
		return fmt.Sprintf("a transaction of producer %d", producer.ProducerID)
	}
	return "a transaction"
}
