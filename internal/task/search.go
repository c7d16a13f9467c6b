package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
)

const (
	// SearchFor is how long a task looks ahead for strays after a rescale, or after the last that it found. It is twice
	// the time for which Kafka's producers keep a topic's partition count by default.
	SearchFor = 10 * time.Minute
	// searchStep is how many records one step looks at.
	searchStep = 512
	// searchAgainAfter is the pause after a failure that will pass.
	searchAgainAfter = time.Second
)

// search reads an input's partition ahead of the task, and hands its strays over. See handover.go.
type search struct {
	changelog.Search // as of the call in progress
	input            int
	feed             Feed // nil unless it is under way
	close            func()
	marker           *Marker
	// lapsed means that it would have ended, but for [Env.UntilEnd]. It then holds no time back.
	lapsed  bool
	changed bool // since the last finished work
	retryAt time.Time
}

func (h *handover) openSearch(input int) {
	t, at := h.task, h.in.at
	h.search = search{input: input, marker: NewMarker(h.in.Input)}
	h.search.Search = changelog.Search{Mark: Never, Until: t.now.Add(SearchFor).UnixMilli()}
	if at.Search != nil {
		h.search.Search = *at.Search
	}
	if h.search.Mark == Forever {
		h.search.Mark = Never
	}
	h.search.Offset = max(h.search.Offset, at.Offset)
	h.search.changed = at.Search == nil || h.search.Ended && t.env.UntilEnd
	h.search.Ended = h.search.Ended && !t.env.UntilEnd
	h.noteSearch()
}

// resumeSearch is for a stray that comes when the search has ended.
func (h *handover) resumeSearch(from int64) {
	s := &h.search
	s.Offset, s.Ended, s.Until, s.changed = from, false, h.task.now.Add(SearchFor).UnixMilli(), true
}

func (s *search) stop() {
	if s.feed != nil {
		s.close()
		s.feed = nil
	}
}

// noteSearch makes the search's place part of the finished work. The caller holds the lock.
func (h *handover) noteSearch() {
	noted := h.search.Search // A copy, since work that was sealed keeps the last one.
	if h.search.lapsed {
		noted.Mark = Forever
	}
	if was := h.in.at.Search; was == nil || *was != noted {
		h.in.at.Search = new(noted)
	}
	if h.in.keepsTime {
		h.at.Watermarks[0] = h.in.time()
	}
}

// searchOn takes each search a step further, and reports whether one has found something to commit.
func (t *Task) searchOn(ctx context.Context) (did bool, err error) {
	for _, h := range t.handovers {
		s := &h.search
		if s.Ended || t.now.Before(s.retryAt) {
			continue
		}
		if s.feed == nil {
			s.feed, s.close = t.env.ReadAgain(s.input, s.Offset)
		}
		before := s.Search
		t.call.begin(ctx, Stamp{Never, Never})
		if err := t.call.invoke(h.searchSome); err != nil {
			t.call.undo()
			s.Search = before
			return false, h.searchFailed(ctx, err)
		}
		if s.changed || s.Search != before {
			retrying := t.retryCause
			t.finish(nil, 0)
			s.changed, t.retryCause, did = false, retrying, true // The call that failed is yet to succeed.
		}
	}
	return did, nil
}

func (h *handover) searchFailed(ctx context.Context, cause error) error {
	t := h.task
	h.search.stop()
	if _, unreadable := errors.AsType[*FeedError](cause); unreadable || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), cause)
	}
	cause = fmt.Errorf("handing over the records of %s[%d] that belong to other tasks: %w", h.in.Name, t.env.Partition, cause)
	if failure.KindOf(cause) != failure.Retryable {
		return cause
	}
	t.env.Logger.Warn("retrying", "error", cause, "in", searchAgainAfter)
	h.search.retryAt = t.now.Add(searchAgainAfter)
	return nil
}

// searchSome is one call.
func (h *handover) searchSome() error {
	s, c, t := &h.search, &h.task.call, h.task
	s.Mark = max(s.Mark, h.in.watermark) // That is ahead if the input is idle.
	for range searchStep {
		r, err := s.feed.Next()
		if err != nil {
			return &FeedError{h.in.Name, s.feed.Position(), err}
		}
		if r == nil {
			s.Offset = max(s.Offset, s.feed.Position())
			h.endSearchIfDue()
			return nil
		}
		if s.Mark, err = s.marker.Next(s.Mark, r, t.env.Partition, t.now); err != nil {
			return err
		}
		if s.Offset = r.Offset + 1; h.isStray(r) {
			h.handOver(r)
		}
		if c.Failed() || c.Large() {
			return nil
		}
	}
	return nil
}

func (h *handover) handOver(r *fetch.Record) {
	s, c, t := &h.search, &h.task.call, h.task
	c.scratch = HandedOver{Partition: t.env.Partition, Offset: r.Offset, Timestamp: r.Timestamp, Mark: s.Mark, Value: r.Value}.Append(c.scratch[:0])
	c.send(h.at.Topic, &Output{Key: r.Key, Value: c.scratch, Headers: r.Headers(), Timestamp: Never, Partition: h.ownerOf(r.Key)})
	s.Until, s.lapsed = t.now.Add(SearchFor).UnixMilli(), false
	c.counts.Strays++
}

func (h *handover) endSearchIfDue() {
	s, ends := &h.search, h.search.feed.Ends()
	if s.lapsed || ends.At.IsZero() || s.Offset < ends.High || h.task.now.UnixMilli() < s.Until {
		return
	}
	if s.changed = true; h.task.env.UntilEnd {
		s.lapsed = true
	} else {
		s.Ended = true
		s.stop()
	}
}

// nextSearchTick is when a search has something to do although no record arrives, or zero.
func (h *handover) nextSearchTick() time.Time {
	switch s := &h.search; {
	case s.Ended || s.lapsed:
		return time.Time{}
	case s.feed == nil:
		return s.retryAt
	case h.task.now.UnixMilli() < s.Until:
		return time.UnixMilli(s.Until)
	}
	return h.task.now.Add(searchAgainAfter) // It is yet to catch up.
}
