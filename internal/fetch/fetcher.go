package fetch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/loop"
)

const (
	// missingGrace is how long brokers must deny a topic before it counts as gone: news of a new one spreads slowly.
	missingGrace = 3 * time.Second
	routePause   = 50 * time.Millisecond
	// leadersEvery is how often every leader is looked up again. One that is cut off from its cluster does not learn
	// that it was deposed, and goes on answering without an error and without records.
	leadersEvery = 4 * time.Second
	// watchedLeadersEvery is the same while a reader relies on fresh ends, which such a leader would give wrongly.
	watchedLeadersEvery = 250 * time.Millisecond
	// setbackAfter is how long a partition may answer with a passing error before anyone hears of it.
	setbackAfter = time.Second
)

var errNoLeader = errors.New("the partition has no leader")

// Options tune a Fetcher. The zero value works.
type Options struct {
	// Budget bounds the bytes fetched ahead, except that a cursor with nothing queued may always fetch a batch.
	Budget int
	// Pace is the time between two requests to a broker, unless a backlog is being read.
	Pace time.Duration
	// CommitAfter, if set, returns when the reader first commits after a time, or zero. Requests then go by that: see pace.go.
	CommitAfter func(time.Time) time.Time
	// ConfirmEnds asks each new leader whether it has caught up, before its ends count as fresh: see freshness.go.
	ConfirmEnds bool
	// Rack, if set, has a partition read from the replica that its leader names for that rack.
	Rack string
	// Setback, if set, hears of an error that keeps coming and is retried. It must not call the Fetcher.
	Setback func(error)
}

// Fetcher keeps one request in flight per broker, for all of its cursors.
type Fetcher struct {
	client *kgo.Client
	opts   Options
	ctx    context.Context
	cancel context.CancelFunc
	loops  sync.WaitGroup
	held   atomic.Int64
	lost   chan struct{} // a cursor needs a leader
	wanted chan struct{} // a cursor that reads from a replica needs its leader's ends

	mu       sync.Mutex
	lanes    map[int32]*lane
	leaders  map[Partition]leader
	unrouted []*Cursor
	wantedAt time.Time // when a reader last asked for fresh ends
}

type leader struct{ broker, epoch int32 }

// New starts a Fetcher. Closing it does not close the client.
func New(client *kgo.Client, opts Options) *Fetcher {
	if opts.Budget == 0 {
		opts.Budget = 16 << 20
	}
	f := &Fetcher{client: client, opts: opts, lanes: map[int32]*lane{}, leaders: map[Partition]leader{}}
	f.lost, f.wanted = make(chan struct{}, 1), make(chan struct{}, 1)
	f.ctx, f.cancel = context.WithCancel(context.Background())
	f.loops.Go(f.route)
	if opts.Rack != "" {
		f.loops.Go(f.followEnds)
	}
	return f
}

// Close stops fetching and waits for the Fetcher's goroutines.
func (f *Fetcher) Close() {
	f.mu.Lock()
	f.cancel()
	f.mu.Unlock()
	f.loops.Wait()
}

// Open starts reading p at offset. The Fetcher sends on wake, without blocking, whenever records, new ends or an
// error arrive, so wake needs a buffer of one. Several cursors may share it.
func (f *Fetcher) Open(p Partition, offset int64, wake chan<- struct{}) *Cursor {
	return f.Resume(p, offset, nil, wake)
}

// Resume is Open for a reader that has kept [Cursor.EpochBefore] with its offset. If the partition has lost what was
// read before, the cursor fails with [ErrTruncated], even if it has since grown past the offset again.
func (f *Fetcher) Resume(p Partition, offset int64, epoch *int32, wake chan<- struct{}) *Cursor {
	c := &Cursor{fetcher: f, partition: p, wake: wake, offset: offset}
	if epoch != nil {
		c.epochs.note(*epoch, offset-1)
	}
	c.decoder.position = offset
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.place(c) {
		f.reroute(c)
	}
	return c
}

// place gives c to its leader's lane, if the leader is known.
func (f *Fetcher) place(c *Cursor) bool {
	to, known := f.leaders[c.partition]
	if !known || f.ctx.Err() != nil {
		return false
	}
	c.leaderEpoch, c.onReplicaSince = to.epoch, time.Time{}
	f.lane(to.broker).add(c)
	return true
}

func (f *Fetcher) lane(broker int32) *lane {
	l := f.lanes[broker]
	if l == nil {
		l = &lane{fetcher: f, broker: broker, wake: make(chan struct{}, 1), size: partitionBytes}
		f.lanes[broker] = l
		f.loops.Go(l.run)
	}
	return l
}

func (f *Fetcher) reroute(c *Cursor) {
	if c.onReplica() {
		c.onReplicaSince, c.avoidsReplicaSince = time.Time{}, time.Now()
	}
	delete(f.leaders, c.partition)
	f.unrouted = append(f.unrouted, c)
	loop.Signal(f.lost)
}

// route finds leaders for the cursors that have none, and now and then for all.
func (f *Fetcher) route() {
	ticker := time.NewTicker(watchedLeadersEvery)
	defer ticker.Stop()
	for lookedAt := time.Now(); ; {
		all := false
		select {
		case <-f.ctx.Done():
			return
		case <-f.lost:
		case now := <-ticker.C:
			if now.Sub(lookedAt) < leadersEvery && !f.isWatched(now) {
				continue
			}
			all, lookedAt = true, now
		}
		if req := f.metadataRequest(all); len(req.Topics) > 0 {
			resp, err := req.RequestWith(f.ctx, f.client)
			if f.learn(resp, err); !all {
				loop.Sleep(f.ctx, routePause)
			}
		}
	}
}

func (f *Fetcher) metadataRequest(all bool) *kmsg.MetadataRequest {
	f.mu.Lock()
	defer f.mu.Unlock()
	req := kmsg.NewPtrMetadataRequest()
	asked, cursors := kadm.TopicsSet{}, f.unrouted
	if all {
		for _, l := range f.lanes {
			cursors = slices.Concat(cursors, l.cursors)
		}
	}
	for _, c := range cursors {
		asked.Add(c.partition.Topic)
	}
	for _, name := range asked.Topics() {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

func (f *Fetcher) learn(resp *kmsg.MetadataResponse, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	topics := map[string]*kmsg.MetadataResponseTopic{}
	if err == nil {
		for i, t := range resp.Topics {
			topics[*t.Topic] = &resp.Topics[i]
			for _, p := range t.Partitions {
				// The answer may come from the very broker that is out of date.
				partition := Partition{*t.Topic, t.TopicID, p.Partition}
				if old, known := f.leaders[partition]; p.Leader >= 0 && (!known || p.LeaderEpoch >= old.epoch) {
					f.leaders[partition] = leader{p.Leader, p.LeaderEpoch}
				}
			}
		}
		for _, l := range f.lanes {
			l.reroute = true
		}
	}
	f.unrouted = slices.DeleteFunc(f.unrouted, func(c *Cursor) bool {
		if t := topics[c.partition.Topic]; t != nil {
			c.checkTopic(t)
		}
		if c.finished() || f.place(c) {
			return true
		}
		c.setBack(cmp.Or(err, errNoLeader))
		return false
	})
	if len(f.unrouted) > 0 {
		loop.Signal(f.lost)
	}
}

func (c *Cursor) checkTopic(t *kmsg.MetadataResponseTopic) {
	err := kerr.ErrorForCode(t.ErrorCode)
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition), err == nil && t.TopicID != c.partition.TopicID:
		if c.missingSince.IsZero() {
			c.missingSince = time.Now()
		} else if time.Since(c.missingSince) > missingGrace {
			c.fail(ErrTopicGone)
		}
	case err != nil && !kerr.IsRetriable(err):
		c.fail(err)
	default:
		c.missingSince = time.Time{}
	}
}

func (f *Fetcher) release(bytes int) {
	if after := f.held.Add(-int64(bytes)); after < int64(f.opts.Budget) && after+int64(bytes) >= int64(f.opts.Budget) {
		f.mu.Lock()
		f.wakeLanes()
		f.mu.Unlock()
	}
}

func (f *Fetcher) wakeLanes() {
	for _, l := range f.lanes {
		if l.heldBack {
			loop.Signal(l.wake)
		}
	}
}
