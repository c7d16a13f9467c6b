package chaos

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest/proxy"
)

const (
	// silentSession gives a silent peer 3 s, which leaves room for a busy machine.
	silentSession = "18s"
	suspects      = "has gone silent"
	removes       = "has missed a round"
)

// peerLink carries the connections to a worker's HTTP port. While it is cut, nothing arrives and nothing fails.
type peerLink struct {
	net.Listener
	cut    sync.RWMutex // held while it is
	pulses atomic.Int32
}

func (l *peerLink) serve(port string) {
	for {
		watcher, err := l.Accept()
		if err != nil {
			return
		}
		watched, err := net.Dial("tcp", port)
		if err != nil {
			watcher.Close()
			continue
		}
		go l.forward(watched, watcher)
		go l.forward(watcher, watched)
	}
}

func (l *peerLink) forward(to io.WriteCloser, from io.Reader) {
	defer to.Close()
	for data := make([]byte, 4096); ; {
		n, err := from.Read(data)
		l.cut.RLock()
		_, _ = to.Write(data[:n]) // If that end has gone, the other direction closes this one.
		l.cut.RUnlock()
		l.pulses.Add(int32(bytes.Count(data[:n], []byte("1\r\n\n\r\n"))))
		if err != nil {
			return
		}
	}
}

// linked is two workers under load, which reach each other and the brokers by links that can be cut.
type linked struct {
	*fleet
	links []*peerLink
}

func newLinked(t *testing.T, c *kafkatest.Cluster) linked {
	f := linked{fleet: newFleet(t, c, ledgerJob, 4, "--standbys", "1", "--session-timeout", silentSession)}
	f.proxied = true
	for range 2 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		t.Cleanup(func() { listener.Close() })
		link, w := &peerLink{Listener: listener}, f.add("--advertise", listener.Addr().String())
		go link.serve(strings.TrimPrefix(w.URL(), "http://"))
		f.links = append(f.links, link)
	}
	f.awaitBalance()
	f.feed()
	f.catchUp()
	f.await(func() error {
		if slices.ContainsFunc(f.links, func(l *peerLink) bool { return l.pulses.Load() < 2 }) {
			return errors.New("a worker has not been heard yet")
		}
		return nil
	})
	return f
}

// cutPeers cuts every link between workers.
func (f linked) cutPeers() (heal func()) {
	for _, link := range f.links {
		link.cut.Lock()
	}
	heal = sync.OnceFunc(func() {
		for _, link := range f.links {
			link.cut.Unlock()
		}
	})
	f.t.Cleanup(heal)
	return heal
}

func (f linked) requireNeverLogged(text string, workers ...*worker) {
	f.t.Helper()
	for _, w := range workers {
		if strings.Contains(w.Log(), text) {
			f.t.Errorf("process %d has logged %q", w.Pid(), text)
		}
	}
}

func TestAFrozenWorkerIsRemovedAndFenced(t *testing.T) {
	t.Parallel()
	f := newLinked(t, kafkatest.Start(t))
	victim, survivor := f.workers[0], f.workers[1]
	commit := victim.proxy.Inject(proxy.Rule{Key: kmsg.EndTxn, Action: proxy.HoldRequest()})
	kafkatest.Receive(t, "an open transaction", commit.Struck())
	victim.Freeze()
	survivor.AwaitLog(removes)
	survivor.AwaitLog("fenced the open transaction")
	f.catchUp()

	commit.Release()
	victim.Thaw()
	victim.AwaitLog("lost its membership")
	f.awaitBalance()
	f.requireExactlyOnce()
	f.requireNeverLogged(removes, victim)
	f.requireNeverLogged("lost its membership", survivor)
}

func TestACutBetweenWorkersRemovesNobody(t *testing.T) {
	t.Parallel()
	f := newLinked(t, kafkatest.Start(t))
	f.cutPeers()
	for _, w := range f.workers {
		w.AwaitLog("reaches the brokers but not this worker")
	}
	f.requireExactlyOnce()
	f.requireNeverLogged("lost its membership", f.workers...)
	f.checkNoAborts()
}

// Each worker finds the other silent. Only the one that reaches the brokers may act on that.
func TestAWorkerThatIsCutOffIsRemovedAndRemovesNobody(t *testing.T) {
	t.Parallel()
	f := newLinked(t, kafkatest.Real(t))
	victim, survivor := f.workers[0], f.workers[1]
	victim.proxy.Cut()
	heal := f.cutPeers()
	victim.AwaitLog(suspects)
	survivor.AwaitLog(removes)
	f.catchUp()

	victim.proxy.Heal()
	victim.AwaitLog("lost its membership")
	heal()
	f.awaitBalance()
	f.requireExactlyOnce()
	f.requireNeverLogged(removes, victim)
	f.requireNeverLogged("lost its membership", survivor)
}

func TestAnOutageOfTheWholeNetworkOrMachineRemovesNobody(t *testing.T) {
	t.Parallel()
	const outage = 4 * time.Second
	f := newLinked(t, kafkatest.Real(t))
	each := func(act func(*worker)) {
		for _, w := range f.workers {
			act(w)
		}
	}
	each(func(w *worker) { w.Freeze() })
	time.Sleep(outage)
	each(func(w *worker) { w.Thaw() })
	f.catchUp()

	each(func(w *worker) { w.proxy.Cut() })
	f.cutPeers()
	time.Sleep(outage)
	each(func(w *worker) { w.AwaitLog(suspects) })
	each(func(w *worker) { w.proxy.Heal() })
	each(func(w *worker) { w.AwaitLog("reaches the brokers but not this worker") })
	f.requireExactlyOnce()
	f.requireNeverLogged("lost its membership", f.workers...)
}
