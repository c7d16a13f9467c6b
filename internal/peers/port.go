package peers

import (
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/lockstep-streams/lockstep/internal/loop"
)

// Path is where a [Port] is served.
const Path = "/peer"

const (
	instanceHeader = "Lockstep-Instance"
	// pulseQuery asks for pulses. A watcher of the first release does not, and would take one for the connection's end.
	pulseQuery = "pulse"
	pulseEvery = 200 * time.Millisecond
)

// Port is the end of a worker that its peers hold on to.
type Port struct {
	Job, Instance, Address string

	reached atomic.Bool // some peer has connected to it
}

// ServeHTTP holds a peer's connection for as long as this process lives. On another host the same loopback
// address is somebody else's, so the peer says whom it expects.
func (p *Port) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if query.Get("job") != p.Job || query.Get("instance") != p.Instance {
		http.NotFound(w, r)
		return
	}
	w.Header().Set(instanceHeader, p.Instance)
	response := http.NewResponseController(w)
	if response.Flush() != nil {
		return
	}
	p.reached.Store(true)
	if !query.Has(pulseQuery) {
		<-r.Context().Done()
		return
	}
	for {
		_, err := io.WriteString(w, "\n")
		if err != nil || response.Flush() != nil || !loop.Sleep(r.Context(), pulseEvery) {
			return
		}
	}
}
