package worker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/names"
)

// Config is processor.Config, which documents it and converts to it.
type Config struct {
	Brokers          []string
	Kafka            []kgo.Opt
	Job              string
	StateDir         string
	Memory           int64
	KeepCopies       time.Duration
	UntilEnd         bool
	DeadLetterErrors bool
	StartLatest      bool
	StartAt          time.Time
	CommitInterval   time.Duration
	StuckAfter       time.Duration
	Standbys         int
	InstanceID       string
	Rack             string
	ReadFromRack     bool
	SessionTimeout   time.Duration
	DrainTimeout     time.Duration
	HTTP             string
	Advertise        string
	Pprof            bool
	QueryToken       string
	Logger           *slog.Logger
	Registerer       prometheus.Registerer
}

const leastMemory = 16 << 20

// Defaults is what a zero Config stands for.
func Defaults() Config { return Config{}.withDefaults() }

func (c Config) withDefaults() Config {
	if len(c.Brokers) == 0 {
		c.Brokers = []string{conn.DefaultBroker}
	}
	c.Memory = cmp.Or(c.Memory, 256<<20)
	c.KeepCopies = cmp.Or(c.KeepCopies, 10*time.Minute)
	c.CommitInterval = cmp.Or(c.CommitInterval, 10*time.Millisecond)
	c.StuckAfter = cmp.Or(c.StuckAfter, time.Minute)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, 10*time.Second)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, 20*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

// skipsHistory reports whether a new job begins anywhere but at the start of its inputs.
func (c Config) skipsHistory() bool { return c.StartLatest || !c.StartAt.IsZero() }

func (c Config) check() error {
	if err := names.Check("job", c.Job); err != nil {
		return err
	}
	if err := names.Check("instance", c.InstanceID); err != nil && c.InstanceID != "" {
		return err
	}
	for _, opt := range c.Kafka {
		switch opt.(type) {
		case kgo.GroupOpt, kgo.ConsumerOpt, kgo.ProducerOpt:
			return errors.New("the options in Config.Kafka may only say how to connect: groups, consuming and producing are Lockstep's")
		}
	}
	switch {
	case c.Memory < leastMemory:
		return fmt.Errorf("--memory is %d bytes, and must be at least 16MiB", c.Memory)
	case c.Standbys < 0:
		return errors.New("--standbys is negative")
	case min(c.KeepCopies, c.CommitInterval, c.StuckAfter, c.SessionTimeout, c.DrainTimeout) < 0:
		return errors.New("a timeout or interval is negative")
	case c.StartLatest && !c.StartAt.IsZero():
		return errors.New("both StartLatest and StartAt are set")
	case c.ReadFromRack && c.Rack == "":
		return errors.New("--read-from-rack needs --rack, set to the broker.rack of the brokers nearest to this worker")
	case len(c.Rack) > names.MaxLength:
		return fmt.Errorf("--rack is longer than %d bytes", names.MaxLength)
	}
	return nil
}

// budget divides --memory. The parts are limits, and they are not all reached at once: a worker that restores
// has not filled its cache.
type budget struct {
	pebble    int // memtables and block cache
	cache     int // table entries
	finished  int // work that awaits a commit; as much again may be in the open transaction
	perCall   int // what one call may write and emit
	fetched   int // input read ahead; as much again for restores, and half for standbys
	restore   int // the buffer of each large restore
	globals   int // cached entries of global tables
	queries   int // the pages of clients' queries; as much again for those of peers
	slowSteps int // records, requests and results that wait for slow calls or for their turn
}

func divide(memory int64, plan *graph.Plan) budget {
	part := int(memory / 32)
	b := budget{pebble: 3 * part, cache: 12 * part, perCall: min(3*part, 128<<20), fetched: 2 * part, restore: min(part, 256<<20), globals: part, queries: 4 * part}
	b.finished = b.perCall / 2
	if len(plan.SlowSteps()) > 0 {
		b.slowSteps = 4 * part
		b.cache -= b.slowSteps
	}
	return b
}
