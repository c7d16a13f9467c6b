package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/lockstep-streams/lockstep/bench/internal/report"
)

// Kafka Streams' best settings: those for every row, and those for each kind of row.
var (
	streamsAlways = []string{
		"processing.guarantee=exactly_once_v2", "enable.transactional.statestores=true", "producer.batch.size=262144",
		"producer.compression.type=snappy", "statestore.cache.max.bytes=134217728", "consumer.max.poll.records=5000",
	}
	streamsThroughput = []string{"num.stream.threads=2"}
	streamsDelay      = []string{"commit.interval.ms=10", "poll.ms=5", "producer.linger.ms=0"}
	streamsRecovery   = []string{"session.timeout.ms=6000", "heartbeat.interval.ms=500", "probing.rebalance.interval.ms=60000"}
	streamsNexmark    = []string{
		"commit.interval.ms=500", "enable.transactional.statestores=false",
		"dsl.store.suppliers.class=org.apache.kafka.streams.state.BuiltInDslStoreSuppliers$InMemoryDslStoreSuppliers",
	}
)

// Flink's, likewise. Its results appear at its checkpoints. A type that would need Kryo fails the job.
var (
	flinkAlways = []string{
		"parallelism.default=2", "pipeline.object-reuse=true", "pipeline.generic-types=false", "restart-strategy.type=none",
		"execution.checkpointing.interval=1s",
	}
	flinkRocksDB = []string{
		"state.backend.type=rocksdb", "execution.checkpointing.incremental=true", "taskmanager.memory.managed.size=1g",
		"state.backend.rocksdb.use-bloom-filter=true", "state.backend.rocksdb.timer-service.factory=HEAP",
		"execution.checkpointing.interval=5s", // each one flushes the memtables
	}
	flinkDelay   = []string{"execution.checkpointing.interval=100ms", "execution.buffer-timeout.interval=5ms"}
	flinkNexmark = []string{"execution.checkpointing.interval=5s", "execution.checkpointing.min-pause=5s"}
)

// A deployment says how to run a job's workers. Each side reads only what concerns it.
type deployment struct {
	input           string // if empty, a new topic
	inputFlag       string // the default is --input
	isSink          bool   // it takes no --output
	partitions      int    // of the output; the default is 12
	inputPartitions int    // of a new input; the default is 12
	via             string // brokers to use instead of the lab's
	flags, env      []string
	settings        []string // for Kafka Streams
	flink           []string // settings too
}

// A fleet is one job, under a name of its own, with its workers and topics.
type fleet struct {
	*trial
	deployment
	name, output string
	workers      []*worker
	fail         context.CancelCauseFunc
}

// deploy calls use with a fleet that has no workers yet, and then removes all that is left of it. The context ends
// if a worker fails.
func (t *trial) deploy(ctx context.Context, d deployment, use func(context.Context, *fleet) error) error {
	name := "bench-" + strings.ToLower(rand.Text()[:8])
	f := &fleet{trial: t, deployment: d, name: name, output: name + "-output"}
	ctx, f.fail = context.WithCancelCause(ctx)
	defer f.remove()
	err := t.createTopic(ctx, f.output, cmp.Or(d.partitions, partitions))
	if err == nil && f.input == "" {
		f.input = name + "-input"
		err = t.createTopic(ctx, f.input, cmp.Or(d.inputPartitions, partitions))
	}
	if err == nil {
		err = use(ctx, f)
	}
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		for i, w := range f.workers {
			err = fmt.Errorf("%w\n--- the log of worker %d ends:\n%s", err, i, w.logTail())
		}
	}
	return err
}

func (f *fleet) remove() {
	f.fail(nil)
	for _, w := range f.workers {
		w.kill()
		warn(os.RemoveAll(w.stateDir))
	}
	ctx, cancel := context.WithTimeout(context.Background(), f.patience)
	defer cancel()
	topics, err := f.topics(ctx)
	if len(topics) > 0 {
		_, err = f.admin.DeleteTopics(ctx, topics...)
	}
	warn(err)
	f.removeMembers(ctx)
	_, _ = f.admin.DeleteGroup(ctx, f.name) // If this fails, the group expires by itself.
}

// removeMembers frees the seats of workers that are gone. If it fails, their sessions run out.
func (f *fleet) removeMembers(ctx context.Context) {
	groups, _ := f.admin.DescribeGroups(ctx, f.name)
	for _, member := range groups[f.name].Members {
		if member.InstanceID != nil {
			_, _ = f.admin.LeaveGroup(ctx, kadm.LeaveGroup(f.name).InstanceIDs(*member.InstanceID))
		}
	}
}

// topics lists the topics that belong to this fleet alone.
func (f *fleet) topics(ctx context.Context) ([]string, error) {
	all, err := f.admin.ListTopics(ctx)
	return slices.DeleteFunc(all.Names(), func(topic string) bool { return !strings.HasPrefix(topic, f.name) }), err
}

// start runs a worker on the state directory of that name. A static one stays a member when it dies.
func (f *fleet) start(disk string, static bool) (*worker, error) {
	w := &worker{stateDir: filepath.Join(f.scratch, f.name+"-"+disk)}
	brokers := cmp.Or(f.via, f.brokers)
	args := append([]string{"--brokers", brokers, "--job", f.name, cmp.Or(f.inputFlag, "--input"), f.input}, when(!f.isSink, "--output", f.output)...)
	var env []string
	switch f.side {
	case report.Lockstep, report.Release:
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		w.http = listener.Addr().String()
		listener.Close()
		args = slices.Concat(args, []string{"--state-dir", w.stateDir, "--http", w.http}, f.flags,
			when(static, "--instance-id="+disk), when(f.profile != "", "--pprof"), f.lockstepFlags)
		env = slices.Concat(f.lockstepEnv, f.env)
	case report.Flink, report.FlinkRocksDB:
		env = []string{"JAVA_TOOL_OPTIONS=-Xmx" + cmp.Or(f.scenario.heap, "1g")}
		args = slices.Concat([]string{
			filepath.Base(f.scenario.job), "brokers=" + brokers, "job=" + f.name, "input=" + f.input, "output=" + f.output,
			"execution.checkpointing.dir=file://" + w.stateDir, "io.tmp.dirs=" + w.stateDir,
		}, flinkAlways, when(f.side == report.FlinkRocksDB, flinkRocksDB...), f.flink, f.flinkSettings)
	case report.Debezium:
		env = []string{"JAVA_TOOL_OPTIONS=-Xmx" + f.scenario.heap}
		args = []string{brokers, f.input, f.output, w.stateDir}
	case report.Streams:
		env = []string{"JAVA_TOOL_OPTIONS=-Xmx" + cmp.Or(f.scenario.heap, "512m")}
		args = slices.Concat([]string{
			filepath.Base(f.scenario.job), "bootstrap.servers=" + brokers, "application.id=" + f.name,
			"input=" + f.input, "output=" + f.output, "state.dir=" + w.stateDir,
		}, streamsAlways, f.settings, when(static, "group.instance.id="+disk), f.streamsSettings)
	}
	if err := startWorker(w, slices.Concat(f.program.command, args), env, f.fail); err != nil {
		return nil, err
	}
	f.workers = append(f.workers, w)
	return w, nil
}

func (f *fleet) newest() *worker { return f.workers[len(f.workers)-1] }

func when(condition bool, args ...string) []string {
	if condition {
		return args
	}
	return nil
}

// committed sums the group's committed offsets: those of the input, and those of all topics.
func (f *fleet) committed(ctx context.Context) (input, all int, err error) {
	offsets, err := f.admin.FetchOffsets(ctx, f.name)
	if errors.Is(err, kerr.GroupIDNotFound) || kerr.IsRetriable(err) {
		return 0, 0, nil
	}
	offsets.Each(func(o kadm.OffsetResponse) {
		if all += int(max(o.At, 0)); o.Topic == f.input {
			input += int(max(o.At, 0))
		}
	})
	return input, all, err
}

// balanced reports whether the group has this many members, with equal shares of the input.
func (f *fleet) balanced(ctx context.Context, members int) bool {
	groups, _ := f.admin.DescribeGroups(ctx, f.name)
	equal := 0
	for _, member := range groups[f.name].Members {
		if assigned, ok := member.Assigned.AsConsumer(); ok {
			for _, topic := range assigned.Topics {
				if topic.Topic == f.input && len(topic.Partitions) == partitions/members {
					equal++
				}
			}
		}
	}
	return equal == members && len(groups[f.name].Members) == members
}

// awaitRest returns once the newest worker has committed so much input, and has then been nearly idle for a while: by then
// later stages are done too. It calls look at each poll.
func (f *fleet) awaitRest(ctx context.Context, input int, look func()) error {
	const while, busy = time.Second, 250 * time.Millisecond
	w := f.newest()
	since, used := time.Now(), w.usage()
	return await(ctx, "the worker to come to rest", f.patience, func() (int, bool) {
		look()
		committed, all, err := f.committed(ctx)
		if err != nil {
			f.fail(err)
		}
		if now := w.usage(); committed < input || now-used > busy {
			since, used = time.Now(), now
		}
		return all, time.Since(since) > while
	})
}

// errPatience says that a wait was given up.
var errPatience = errors.New("gave up")

// await polls until look says done. It gives up when look's progress has stood still for as long as patience.
func await(ctx context.Context, what string, patience time.Duration, look func() (progress int, done bool)) error {
	best, since := 0, time.Now()
	for {
		progress, done := look()
		if done {
			return nil
		}
		if progress > best {
			best, since = progress, time.Now()
		}
		if time.Since(since) > patience {
			return fmt.Errorf("%w waiting for %s, after %v without progress", errPatience, what, patience)
		}
		if err := sleep(ctx, 25*time.Millisecond); err != nil {
			return err
		}
	}
}
