package worker

import (
	"context"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/conn"
)

// troubleEvery is the least time between two log lines about one kind of trouble.
const troubleEvery = 5 * time.Second

// trouble logs what goes wrong and is retried, without flooding the log.
type trouble struct {
	log  *slog.Logger
	mu   sync.Mutex
	last map[string]time.Time
}

func (t *trouble) report(message string, err error, attrs ...any) {
	t.note(message, append(attrs, "error", conn.Explain(err))...)
}

func (t *trouble) note(message string, attrs ...any) { t.limited(slog.LevelWarn, message, attrs) }

func (t *trouble) inform(message string, attrs ...any) { t.limited(slog.LevelInfo, message, attrs) }

func (t *trouble) limited(level slog.Level, message string, attrs []any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.last[message]) >= troubleEvery {
		t.last[message] = time.Now()
		t.log.Log(context.Background(), level, message, attrs...)
	}
}

// about returns a setback function for [persist].
func (t *trouble) about(message string) func(error) {
	start := time.Now()
	return func(err error) {
		// A new topic or a new leader is unknown for a moment as a matter of course.
		if time.Since(start) > time.Second {
			t.report(message, err)
		}
	}
}

// OnBrokerConnect implements [kgo.HookBrokerConnect]. kgo retries in silence, for far longer than anyone waits to hear.
func (t *trouble) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil && !isCancelled(err) {
		t.report("cannot connect to a broker; retrying", err, "broker", net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port))))
	}
}
