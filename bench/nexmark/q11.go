package main

import (
	"context"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
)

type session struct {
	Bidder int64 `json:"bidder"`
	Start  int64 `json:"start"`
	End    int64 `json:"end"`
}

// q11 counts the bids in each session of a bidder. A session ends after ten seconds without one.
func q11(job *processor.Job, in *events) {
	counts := results[session, int64]()
	job.Writes(counts)

	bidders := ids(pick(in, isBid, func(e Event) int64 { return e.Bid.Bidder }), "by-bidder")
	sessions, _ := processor.Aggregate(bidders, "sessions", processor.Sessions(10*time.Second), count[int64, int64]())
	sessions.Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[int64, processor.Window[int64]]) error {
		counts.Emit(tx, session{r.Key, r.Value.Start.UnixMilli(), r.Value.End.UnixMilli()}, r.Value.Value)
		return nil
	})
}
