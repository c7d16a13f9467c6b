package worker

import (
	"time"

	"github.com/lockstep-streams/lockstep/internal/state"
)

// save is a checkpoint whose commit has succeeded.
type save struct {
	*active
	checkpoint *state.Checkpoint // may be nil
	mark       state.Mark
	// caughtUp is when that commit was sealed, and not the present: the task may since have been lost unnoticed,
	// and its next owner may have deleted keys.
	caughtUp time.Time
	retire   bool
}

// saveAll writes checkpoints to Pebble, in order, while the committer goes on.
func (c *committer) saveAll() {
	for s := range c.saves {
		if s.checkpoint != nil {
			if err := s.checkpoint.Save(s.mark, s.caughtUp); err != nil {
				c.stop(err)
			}
		}
		<-s.saveTurn
		if s.retire {
			close(s.retired)
		}
	}
}
