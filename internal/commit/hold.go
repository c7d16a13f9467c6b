package commit

import (
	"context"
	"slices"
	"time"
)

const (
	// HoldStage is the stage of a savepoint's member. While the group reports it done, workers hold their commits, so
	// that there is a moment at which no transaction is under way. No job can have a stage of this name.
	HoldStage = "_savepoint"
	// MaxHold bounds that, since the member may have died.
	MaxHold = 2 * time.Second
)

// holdForSavepoint waits at most once in each generation.
func (c *Committer) holdForSavepoint(ctx context.Context) {
	view, changed := c.config.Member.View()
	if !slices.Contains(view.Done, HoldStage) || view.Generation == c.heldIn {
		return
	}
	c.heldIn = view.Generation
	select {
	case <-changed:
	case <-time.After(MaxHold):
	case <-ctx.Done():
	}
}
