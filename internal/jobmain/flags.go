package jobmain

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/when"
	"github.com/lockstep-streams/lockstep/internal/worker"
)

// flags is the command line of every job.
type flags struct {
	config     worker.Config
	connection conn.Settings
	level      slog.Level
	logFormat  string
	tokenFile  string
	graph      string
	plan       bool
	asked      asked
}

// registerBeside adds the flags whose names the program has not taken, so that a new one breaks no program.
func (f *flags) registerBeside(own *flag.FlagSet) {
	var builtIn flag.FlagSet
	f.register(&builtIn)
	builtIn.VisitAll(func(b *flag.Flag) {
		if own.Lookup(b.Name) == nil {
			own.Var(b.Value, b.Name, b.Usage)
		}
	})
}

func (f *flags) register(set *flag.FlagSet) {
	c := &f.config
	*c = worker.Defaults()
	f.connection.Register(set)
	f.asked.register(set)
	set.StringVar(&c.Job, "job", "", "the group id, and the prefix of internal topics (default: the `name` in the code)")
	set.StringVar(&c.StateDir, "state-dir", "", "the `directory` for local state, one per worker (default: under the user's cache directory)")
	set.Func("memory", "one `size` for all buffers and caches (default 256MiB)", f.setMemory)
	set.DurationVar(&c.KeepCopies, "keep-copies", c.KeepCopies, "how long local state is kept after its task has moved away")
	set.BoolVar(&c.UntilEnd, "until-end", false, "process what was committed at the start, through all stages, then exit")
	choice(set, "on-error", "what a bad record leads to", func(v string) { c.DeadLetterErrors = v == "dlq" }, "stop", "dlq")
	set.Func("start", "`where` a new job starts: earliest, latest, a time such as 2026-01-31T12:00:00Z, or an age such as 24h (default earliest)", f.setStart)
	set.DurationVar(&c.CommitInterval, "commit-interval", c.CommitInterval, "the least time between commits: longer adds delay and spares the brokers")
	set.DurationVar(&c.StuckAfter, "stuck-after", c.StuckAfter, "how long one call may run before the worker gives up its tasks")
	set.IntVar(&c.Standbys, "standbys", 0, "how many more workers keep a copy of each task's state")
	set.StringVar(&c.InstanceID, "instance-id", "", "a stable `id`, with which the worker stays a member of the group while it restarts")
	set.StringVar(&c.Rack, "rack", "", "the worker's rack or `zone`; standbys go to other racks")
	set.BoolVar(&c.ReadFromRack, "read-from-rack", false, "read from a replica in the worker's --rack, where the cluster offers one")
	set.DurationVar(&c.SessionTimeout, "session-timeout", c.SessionTimeout, "how long the group waits for a silent worker")
	set.DurationVar(&c.DrainTimeout, "drain-timeout", c.DrainTimeout, "how long a stopping worker waits for others to warm up")
	set.StringVar(&c.HTTP, "http", "", "the `address` for metrics, probes and the status page, or off (default: a free loopback port)")
	set.StringVar(&c.Advertise, "advertise", "", "the `host` or host:port at which other workers reach --http")
	set.BoolVar(&c.Pprof, "pprof", false, "serve Go's profiler under /debug/pprof/")
	set.StringVar(&f.tokenFile, "query-token-file", "", "a `file` with the token that queries for exposed tables must carry")
	set.TextVar(&f.level, "log-level", slog.LevelInfo, "the least `level` to log: debug, info, warn or error")
	choice(set, "log-format", "how to log", func(v string) { f.logFormat = v }, "text", "json")
	choice(set, "graph", "print the job's graph and exit", func(v string) { f.graph = v }, "off", "text", "mermaid")
	set.BoolVar(&f.plan, "plan", false, "print the topics and ACLs that the job needs and what this build would change, and exit")
}

// choice declares a flag with a few values, of which the first is the default.
func choice(set *flag.FlagSet, name, usage string, take func(string), values ...string) {
	listed := strings.Join(values, "|")
	set.Func(name, fmt.Sprintf("%s: `%s` (default %s)", usage, listed, values[0]), func(v string) error {
		if !slices.Contains(values, v) {
			return errors.New("use one of " + listed)
		}
		take(v)
		return nil
	})
}

func (f *flags) setMemory(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > math.MaxInt64/128 {
		return errors.New("use a size such as 512MiB")
	}
	f.config.Memory = int64(size)
	return nil
}

func (f *flags) setStart(text string) (err error) {
	c := &f.config
	c.StartLatest, c.StartAt = text == "latest", time.Time{}
	if text == "earliest" || text == "latest" {
		return nil
	}
	if c.StartAt, err = when.Parse(text, time.Now()); err != nil {
		return errors.New("use earliest, latest, " + when.Forms)
	}
	return nil
}

// finish completes the configuration once the flags are parsed.
func (f *flags) finish() (err error) {
	if err := f.asked.check(); err != nil {
		return err
	}
	if len(f.asked.commands) > 0 && (f.plan || f.graph == "text" || f.graph == "mermaid") {
		return errors.New("--plan and --graph do not go with a command")
	}
	c := &f.config
	options := &slog.HandlerOptions{Level: f.level}
	c.Logger = slog.New(slog.NewTextHandler(os.Stderr, options))
	if f.logFormat == "json" {
		c.Logger = slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	if f.tokenFile != "" {
		if c.QueryToken, err = conn.ReadSecret(f.tokenFile); err != nil {
			return fmt.Errorf("--query-token-file: %w", err)
		}
	}
	c.Brokers = f.connection.Brokers
	c.Kafka, err = f.connection.Options()
	return err
}
