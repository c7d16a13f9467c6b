package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/bench/internal/nexmark"
	"github.com/lockstep-streams/lockstep/internal/testing/oracle"
)

const (
	kafkaScript = "scripts/kafka.sh"
	ownCluster  = "bench"
	ownPort     = "19692"
	ownBroker   = "127.0.0.1:" + ownPort
	partitions  = 12
)

// A lab is what all runs share: the cluster, the built programs and the preloaded inputs.
type lab struct {
	options
	cache    string // for built programs
	scratch  string // for state directories and logs
	started  bool   // the broker is the lab's to stop
	admin    *kadm.Client
	programs map[string]program
	ledgers  map[payments]*oracle.Ledger
	inputs   []string
	answered string // the Nexmark query that ran last
	answer   *nexmark.Answer
}

func openLab(ctx context.Context, o options) (*lab, error) {
	if _, err := os.Stat(kafkaScript); err != nil {
		return nil, fmt.Errorf("run the benchmark from the repository's root: %w", err)
	}
	l := &lab{options: o, programs: map[string]program{}, ledgers: map[payments]*oracle.Ledger{}}
	if err := l.open(ctx); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *lab) open(ctx context.Context) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	l.cache = filepath.Join(cache, "lockstep", "bench")
	if err := os.MkdirAll(l.cache, 0o755); err != nil {
		return err
	}
	if l.scratch, err = os.MkdirTemp(l.cache, "run-"); err != nil {
		return err
	}
	if l.brokers == "" {
		if err := l.startBroker(ctx); err != nil {
			return err
		}
	}
	if l.brokerPID == 0 && l.brokers == ownBroker {
		pid, _ := capture(exec.CommandContext(ctx, kafkaScript, "pid", ownCluster))
		l.brokerPID, _ = strconv.Atoi(pid)
	}
	client, err := kgo.NewClient(l.seeds(), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		return err
	}
	l.admin = kadm.NewClient(client)
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		return fmt.Errorf("reach %s: %w", l.brokers, err)
	}
	return nil
}

func (l *lab) startBroker(ctx context.Context) error {
	// Starting would wipe a cluster of the same name, with the inputs that it holds.
	listener, err := net.Listen("tcp", ownBroker)
	if err != nil {
		return fmt.Errorf("%w; to use a running broker, pass --brokers", err)
	}
	listener.Close()
	log.Print("starting Kafka")
	l.started = true
	l.brokers, err = capture(exec.CommandContext(ctx, kafkaScript, "start", ownCluster, ownPort))
	return err
}

func (l *lab) close() {
	if l.admin != nil {
		if l.clean && len(l.inputs) > 0 {
			ctx, cancel := context.WithTimeout(context.Background(), l.patience)
			defer cancel()
			_, err := l.admin.DeleteTopics(ctx, l.inputs...)
			warn(err)
		}
		l.admin.Close()
	}
	if l.started {
		_, err := capture(exec.Command(kafkaScript, "stop", ownCluster))
		warn(err)
	}
	warn(os.RemoveAll(l.scratch))
}

func (l *lab) seeds() kgo.Opt { return kgo.SeedBrokers(strings.Split(l.brokers, ",")...) }

// count scales a number of records or keys.
func (l *lab) count(n int) int { return max(int(float64(n)*l.scale), 100) }

// lasting scales a duration.
func (l *lab) lasting(d time.Duration) time.Duration {
	return max(time.Duration(float64(d)*l.scale), 500*time.Millisecond)
}

// capture runs a command and returns what it printed.
func capture(cmd *exec.Cmd) (string, error) {
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s", cmd, err, exit.Stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func warn(err error) {
	if err != nil {
		log.Print("cleaning up: ", err)
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
