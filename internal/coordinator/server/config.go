package server

import (
	"cmp"
	"fmt"
	"time"
)

// Config holds a coordinator's settings. Its zero value works.
type Config struct {
	// NodeID, Host and Port are the answer to FindCoordinator.
	NodeID int32
	Host   string
	Port   int32

	// MinSessionTimeout (default 100 ms) and MaxSessionTimeout (default 30 minutes) bound what a member may ask for.
	MinSessionTimeout, MaxSessionTimeout time.Duration
	// InitialRebalanceDelay is how long the first round of an empty group waits for further members.
	InitialRebalanceDelay time.Duration
	// OffsetRetention (default 7 days) is how long an empty group keeps an offset.
	OffsetRetention time.Duration
	// MaxGroups (default 100,000) and MaxMembers (default 10,000, per group) bound memory.
	MaxGroups, MaxMembers int

	// NewID returns the unique part of a member id. The default counts, in the shape of a UUID.
	NewID func() string
	// PartitionExists decides which partitions may have offsets. By default all may.
	PartitionExists func(topic string, partition int32) bool
	// OnRound is told how long a round took, from its start to the leader's assignment.
	OnRound func(time.Duration)
}

func (c Config) withDefaults() Config {
	c.MinSessionTimeout = cmp.Or(c.MinSessionTimeout, 100*time.Millisecond)
	c.MaxSessionTimeout = cmp.Or(c.MaxSessionTimeout, 30*time.Minute)
	c.OffsetRetention = cmp.Or(c.OffsetRetention, 7*24*time.Hour)
	c.MaxGroups = cmp.Or(c.MaxGroups, 100_000)
	c.MaxMembers = cmp.Or(c.MaxMembers, 10_000)
	if c.NewID == nil {
		var n uint64
		c.NewID = func() string {
			n++
			return fmt.Sprintf("00000000-0000-0000-0000-%012x", n)
		}
	}
	if c.PartitionExists == nil {
		c.PartitionExists = func(string, int32) bool { return true }
	}
	if c.OnRound == nil {
		c.OnRound = func(time.Duration) {}
	}
	return c
}
