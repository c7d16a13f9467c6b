package devbroker

import (
	"errors"
	"net"
	"os"
	"sync"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A recordLog is kfake, which only the front can reach.
type recordLog struct {
	cluster *kfake.Cluster
	pipes   *pipeListener
	dir     string

	mu  sync.Mutex
	own *link // for the front's own requests, none of which kfake parks
}

func openLog(advertised net.Addr, onDisk bool) (*recordLog, error) {
	l := &recordLog{pipes: &pipeListener{addr: advertised, conns: make(chan net.Conn), closed: make(chan struct{})}}
	opts := []kfake.Opt{
		kfake.NumBrokers(1),
		kfake.DefaultNumPartitions(1),
		// A new id for each run tells a worker that its local state belongs to another cluster.
		kfake.ClusterID("lockstep-dev-" + uuid.NewString()),
		kfake.ListenFn(func(_, _ string) (net.Listener, error) { return l.pipes, nil }),
		// kfake loses committed records when it compacts around aborts, and applies retention to
		// compacted topics. Its cleaner first runs after a century.
		kfake.BrokerConfigs(map[string]string{
			"log.cleaner.backoff.ms":     "3153600000000",
			"log.retention.ms":           "-1",
			"default.replication.factor": "1",
		}),
	}
	var err error
	if onDisk {
		// Never a directory that was used before: kfake shows uncommitted records after a crash.
		if l.dir, err = os.MkdirTemp("", "lockstep-dev-"); err != nil {
			return nil, err
		}
		opts = append(opts, kfake.DataDir(l.dir))
	}
	if l.cluster, err = kfake.NewCluster(opts...); err != nil {
		return nil, errors.Join(err, os.RemoveAll(l.dir))
	}
	l.own = l.dial()
	return l, nil
}

func (l *recordLog) close() error {
	l.own.close()
	l.cluster.Close()
	return os.RemoveAll(l.dir)
}

func (l *recordLog) dial() *link {
	ours, theirs := net.Pipe()
	l.pipes.conns <- theirs
	return &link{conn: ours}
}

func (l *recordLog) hasPartition(topic string, partition int32) bool {
	return l.cluster.PartitionInfo(topic, partition) != nil
}

// ask sends kfake a request of the front's own making, or one whose answer the front must read.
func ask[R kmsg.Response](l *recordLog, req kmsg.Request) (R, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	resp := req.ResponseKind().(R)
	frame, err := l.own.roundTrip(encodeRequest(req, 0))
	if err != nil {
		return resp, err
	}
	return resp, resp.ReadFrom(frame[responseHeaderSize(resp):])
}

// A link is one connection to kfake.
type link struct {
	conn net.Conn
	buf  []byte
}

func (l *link) send(frame []byte) error {
	_, err := l.conn.Write(frame)
	return err
}

// roundTrip returns the response's frame, which is valid until the next call.
func (l *link) roundTrip(frame []byte) ([]byte, error) {
	if err := l.send(frame); err != nil {
		return nil, err
	}
	var err error
	l.buf, err = readResponse(l.conn, l.buf)
	return l.buf, err
}

func (l *link) close() { _ = l.conn.Close() }

// A pipeListener hands kfake its ends of in-process pipes, under the front's address, which kfake advertises.
type pipeListener struct {
	addr    net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return l.addr }
