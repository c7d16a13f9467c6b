package fetch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/loop"
)

const (
	partitionBytes = 1 << 20  // asked of one partition, and queued for it before it is left out
	requestBytes   = 4 << 20  // asked of one broker
	trickleBytes   = 64 << 10 // asked while over budget; the broker still sends one whole batch

	longWait       = 250 * time.Millisecond
	shortWait      = 5 * time.Millisecond
	tricklePause   = 10 * time.Millisecond
	interruptAfter = 2 * time.Millisecond
	errorPause     = 100 * time.Millisecond

	// A reader that has asked for fresh ends is likely to ask again, and should then not sit out a long poll.
	watchedWait = 20 * time.Millisecond
	watchedFor  = 5 * time.Second

	// replyTime is how long a reply should take at most. On a slow link, requests shrink until it does.
	replyTime = 2 * time.Second

	firstVersionByID = 13 // of Fetch, from Kafka 3.1
)

var (
	errThrottled = errors.New("reads are throttled by a quota of the brokers")
	errSlow      = errors.New("the broker, or the link to it, is slow or silent")
)

// lane fetches for the cursors that read from one broker. Its fields are guarded by the fetcher's lock.
type lane struct {
	fetcher   *Fetcher
	broker    int32
	wake      chan struct{}
	cursors   []*Cursor          // in the order in which they are asked for: those left waiting go first
	interrupt context.CancelFunc // ends the request in flight
	heldBack  bool               // the last request left a cursor out, or was cut by the budget
	reroute   bool               // leaders were looked up since the last request
	size      int                // the most bytes to ask for

	roundTrip time.Duration // it belongs to the lane's goroutine
}

// poll is one request and the cursors that it serves.
type poll struct {
	request *kmsg.FetchRequest
	cursors map[Partition]*Cursor
	sent    time.Time
}

// add ends a long poll that would keep the newcomer waiting. Doing so costs the connection, so a reply that is
// about to come gets a moment.
func (l *lane) add(c *Cursor) {
	l.cursors = append(l.cursors, c)
	loop.Signal(l.wake)
	if l.interrupt != nil {
		time.AfterFunc(interruptAfter, l.interrupt)
		l.interrupt = nil
	}
}

func (l *lane) run() {
	f := l.fetcher
	for f.ctx.Err() == nil {
		if f.held.Load() >= int64(f.opts.Budget) {
			l.awaitRoom()
		}
		l.confirmLeaders()
		ctx, cancel := context.WithCancel(f.ctx)
		r := l.plan(cancel)
		if len(r.cursors) == 0 {
			select {
			case <-l.wake:
			case <-f.ctx.Done():
			}
			cancel()
			continue
		}
		slow := time.AfterFunc(replyTime, func() { l.noteSlow(r) })
		resp, err := r.request.RequestWith(ctx, f.client.Broker(int(l.broker)))
		slow.Stop()
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		switch {
		case err == nil:
			if l.deliver(r, resp) < trickleBytes {
				loop.Sleep(f.ctx, l.pauseAfter(r.sent, time.Now()))
			}
		case ctx.Err() == nil:
			l.disband(err)
			loop.Sleep(f.ctx, errorPause)
		}
		cancel()
	}
}

// noteSlow tells the cursors of a request that has taken too long, unless they know a better reason.
func (l *lane) noteSlow(r poll) {
	l.fetcher.mu.Lock()
	defer l.fetcher.mu.Unlock()
	for _, c := range r.cursors {
		if c.failingSince.IsZero() && c.heardAt.Before(r.sent) {
			c.failingSince = r.sent
			c.setBack(errSlow)
		}
	}
}

// resize follows how fast the broker and the link are. A quota refuses a reply whole, so it too asks for smaller ones.
func (l *lane) resize(took time.Duration, throttled bool) {
	switch {
	case throttled, took > replyTime:
		l.size = max(l.size/2, trickleBytes)
	case took < replyTime/4:
		l.size = min(l.size+l.size/2, requestBytes)
	}
}

// awaitRoom waits until the budget has room, or until it is time to serve the cursors that have nothing.
func (l *lane) awaitRoom() {
	f := l.fetcher
	f.mu.Lock()
	l.heldBack = true
	f.mu.Unlock()
	pause := time.After(tricklePause)
	for f.held.Load() >= int64(f.opts.Budget) {
		select {
		case <-l.wake:
		case <-pause:
			return
		}
	}
}

func (l *lane) plan(cancel context.CancelFunc) poll {
	f := l.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	r := poll{request: kmsg.NewPtrFetchRequest(), cursors: make(map[Partition]*Cursor, len(l.cursors)), sent: time.Now()}
	req := r.request
	req.IsolationLevel, req.MinBytes, req.SessionEpoch = 1, 1, -1
	req.MaxBytes = int32(max(trickleBytes, min(int64(l.size), int64(f.opts.Budget)-f.held.Load())))
	over := f.held.Load() >= int64(f.opts.Budget)
	wait := longWait
	l.heldBack = false
	l.cursors = slices.DeleteFunc(l.cursors, (*Cursor).finished)
	if l.reroute {
		l.followLeaders()
	}
	for _, c := range l.cursors {
		if c.passedOver = r.cursors[c.partition] != nil; c.passedOver {
			// A request may name a partition only once.
			if c.awaitsEnds() && !c.onReplica() {
				wait = 0
			}
			continue
		}
		if c.queued >= partitionBytes/2 || over && c.queued > 0 {
			// It may want more at any moment, the sooner the more recently it filled up.
			wait = min(wait, max(shortWait, r.sent.Sub(c.fullSince)/4))
			l.heldBack = true
			continue
		}
		switch {
		case c.onReplica(): // Its ends come another way.
		case c.doubtsLeader():
			wait = min(wait, watchedWait)
		case c.awaitsEnds():
			wait = 0
		case r.sent.Sub(c.wantedAt) < watchedFor:
			wait = min(wait, watchedWait)
		}
		r.cursors[c.partition] = c
		ask(req, c)
	}
	req.MaxWaitMillis, req.Rack = int32(wait.Milliseconds()), f.rackFor(r.cursors)
	if l.interrupt = nil; wait > watchedWait && len(r.cursors) > 0 {
		l.interrupt = cancel
	}
	return r
}

// awaitsEnds reports whether the reader is waiting to learn the partition's ends.
func (c *Cursor) awaitsEnds() bool { return c.ends.At.IsZero() || c.ends.At.Before(c.wantedAt) }

// followLeaders hands on the cursors whose partitions have a newer leader. No request may be in flight.
func (l *lane) followLeaders() {
	f, cursors := l.fetcher, l.cursors
	l.cursors, l.reroute = nil, false
	for _, c := range cursors {
		if to, known := f.leaders[c.partition]; !known || to.epoch <= c.leaderEpoch || !f.place(c) {
			l.cursors = append(l.cursors, c)
		}
	}
}

func ask(req *kmsg.FetchRequest, c *Cursor) {
	if n := len(req.Topics); n == 0 || req.Topics[n-1].TopicID != c.partition.TopicID {
		req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: c.partition.Topic, TopicID: c.partition.TopicID})
	}
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.CurrentLeaderEpoch, p.PartitionMaxBytes = c.partition.Index, c.offset, c.leaderEpoch, partitionBytes
	p.LastFetchedEpoch = c.epochToCheck()
	topic := &req.Topics[len(req.Topics)-1]
	topic.Partitions = append(topic.Partitions, p)
}

// deliver hands a reply to its cursors and returns the bytes that it held.
func (l *lane) deliver(r poll, resp *kmsg.FetchResponse) (total int) {
	names := map[[16]byte]string{}
	for _, t := range r.request.Topics {
		names[t.TopicID] = t.Topic
	}
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			// A slow reader must pin only its own bytes, not the whole reply.
			p := &t.Partitions[i]
			p.RecordBatches = bytes.Clone(p.RecordBatches)
			total += len(p.RecordBatches)
		}
	}
	at := r.lookedAt(resp, time.Now())

	f := l.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	l.interrupt = nil
	l.resize(time.Since(r.sent), resp.ThrottleMillis > 0)
	if resp.ThrottleMillis > 0 && total == 0 {
		for _, c := range r.cursors {
			c.setBack(errThrottled)
		}
	}
	if resp.Version < firstVersionByID {
		for _, c := range r.cursors {
			c.fail(fmt.Errorf("%w: the broker is too old to be read by topic id", kerr.UnsupportedVersion))
		}
		return total
	}
	moved := map[*Cursor]bool{}
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			if c := r.cursors[Partition{names[t.TopicID], t.TopicID, p.Partition}]; c != nil && !c.closed {
				moved[c] = l.deliverTo(c, p, at)
			}
		}
	}
	l.cursors = slices.DeleteFunc(l.cursors, func(c *Cursor) bool { return moved[c] })
	l.takeTurns()
	return total
}

// deliverTo hands a cursor its part of a reply, and reports whether it has moved to another broker.
func (l *lane) deliverTo(c *Cursor, p *kmsg.FetchResponseTopicPartition, at time.Time) (moved bool) {
	f := l.fetcher
	err := kerr.ErrorForCode(p.ErrorCode)
	diverged := err == nil && p.DivergingEpoch.EndOffset >= 0
	switch {
	case c.onReplica() && (err != nil || diverged): // Only the leader's word counts.
		f.reroute(c)
		return true
	case diverged:
		c.fail(ErrTruncated)
	case err == nil:
		gotRecords := c.accept(p, at)
		c.passedOver = !gotRecords && c.offset < c.ends.Stable
		if c.onReplica() {
			return f.leavesReplica(c, gotRecords || c.offset < p.LastStableOffset)
		}
		if p.PreferredReadReplica >= 0 && p.PreferredReadReplica != l.broker {
			f.sendToReplica(c, p.PreferredReadReplica)
			return true
		}
	case errors.Is(err, kerr.CorruptMessage): // kerr calls it retriable, which holds for producing.
		c.fail(fmt.Errorf("%w at offset %d: %w", ErrUnreadable, c.offset, err))
	case kerr.IsRetriable(err), errors.Is(err, kerr.UnknownServerError):
		c.setBack(err)
		f.reroute(c)
		return true
	default:
		c.fail(err)
	}
	return false
}

// takeTurns puts first the cursors that were passed over. A broker fills its reply in the order of the request, and
// sends a batch that exceeds the limits only if it is the first.
func (l *lane) takeTurns() {
	var served []*Cursor
	l.cursors = slices.DeleteFunc(l.cursors, func(c *Cursor) bool {
		if !c.passedOver {
			served = append(served, c)
		}
		return !c.passedOver
	})
	l.cursors = append(l.cursors, served...)
}

// accept queues a partition's part of a reply, and reports whether it held a batch.
func (c *Cursor) accept(p *kmsg.FetchResponseTopicPartition, at time.Time) bool {
	batches, offset, err := wholeBatches(p.RecordBatches, c.offset, &c.epochs)
	c.failingSince, c.heardAt = time.Time{}, time.Now()
	changed := c.awaitsEnds() || c.ends.Stable != p.LastStableOffset || c.ends.High != p.HighWatermark
	if c.onReplica() || c.doubtsLeader() {
		changed = c.raiseEnds(p.LastStableOffset, p.HighWatermark, time.Time{})
	} else {
		c.ends = Ends{Stable: p.LastStableOffset, High: p.HighWatermark, At: at}
	}
	if len(batches) > 0 {
		c.offset, c.fullSince = offset, at
		c.queue = append(c.queue, chunk{batches, p.AbortedTransactions})
		c.queued += len(batches)
		c.fetcher.held.Add(int64(len(batches)))
		c.news.Store(true)
	}
	if err != nil {
		c.fail(err)
	}
	if changed || len(batches) > 0 {
		loop.Signal(c.wake)
	}
	return len(batches) > 0
}

// disband sends every cursor to look for its leader again, after the broker failed to answer.
func (l *lane) disband(cause error) {
	f := l.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range l.cursors {
		c.setBack(cause)
		f.reroute(c)
	}
	l.cursors, l.interrupt = nil, nil
}
