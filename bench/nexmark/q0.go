package main

import "github.com/lockstep-streams/lockstep/processor"

// q0 passes on every bid. It shows what reading and writing cost.
func q0(_ *processor.Job, in *events) {
	bids(in).To(results[string, Bid]())
}
