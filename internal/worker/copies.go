package worker

import (
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/internal/coordinator"
	"github.com/lockstep-streams/lockstep/internal/state"
)

// copyAges says since when each copy has been unneeded.
type copyAges map[*state.Copy]time.Time

// positions says how far the newest copy of each source is.
func (w *worker) positions() map[state.Source]int64 {
	positions := map[state.Source]int64{}
	for _, c := range w.db.Copies() {
		positions[c.Source()] = c.Position().Next
	}
	return positions
}

// collectCopies deletes the copies that no role has needed for a while. It waits while any task is being taken
// over: until that has succeeded, an old copy may be the only whole one.
func (s *supervisor) collectCopies(view *coordinator.View, now time.Time) {
	needed := map[state.Source]bool{}
	for _, r := range s.snapshot() {
		if !r.warm.Load() || r.previous.Load() != nil || r.tenure != 0 && r.running.Load() == nil {
			return
		}
		needed[r.source()] = true
	}
	select {
	case <-s.globals.loaded:
	default:
		return
	}
	if view.MemberID == "" {
		return
	}
	ages := copyAges{}
	for _, c := range slices.Backward(s.db.Copies()) {
		source := c.Source()
		newest := needed[source] || slices.ContainsFunc(s.globals.tables, func(g *global) bool { return g.topic.ID == source.TopicID }) && s.db.Find(source) == c
		if delete(needed, source); newest || s.globals.holds(c) {
			continue
		}
		since, known := s.unneeded[c]
		if !known {
			since = now
		}
		if now.Sub(since) < s.config.KeepCopies {
			ages[c] = since
		} else if c.Drop() == nil { // An error has failed the database.
			s.log.Info("deleted a local copy that is no longer needed", "topic", source.Topic, "partition", source.Partition)
		}
	}
	s.unneeded = ages
	if err := s.dir.DropDamaged(); err != nil {
		s.trouble.report("cannot delete the damaged database", err)
	}
}
