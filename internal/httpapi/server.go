package httpapi

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/lockstep-streams/lockstep/internal/observe"
	"github.com/lockstep-streams/lockstep/internal/peers"
	"github.com/lockstep-streams/lockstep/internal/queryapi"
	"github.com/lockstep-streams/lockstep/internal/status"
)

// pageAge is how old a view of the job the page is content with. It bounds what any number of readers can cost.
const pageAge = time.Second

// API is the status page, the queries and the profiler of one job or sink.
type API struct {
	Port       Port
	Monitor    *observe.Monitor
	Metrics    *observe.Metrics
	Overview   *observe.Overview
	Peer       *peers.Port
	Answer     func(ctx context.Context, req queryapi.Request, send func(queryapi.Page)) error // nil for a sink
	QueryToken string
	Pprof      bool
}

// Part returns what is to be added to a [Server].
func (a *API) Part() Part {
	return Part{
		Name: a.Peer.Job, Metrics: a.Metrics, Unhealthy: a.Monitor.Unhealthy, Unready: a.Monitor.Unready, Peer: a.Peer,
		pages: a.routes(), isJob: a.Answer != nil,
	}
}

func (a *API) routes() http.Handler {
	mux := http.NewServeMux()
	private := func(pattern string, serve http.HandlerFunc) {
		if a.Port.Listener != nil && isLoopback(a.Port.Addr().String()) {
			serve = a.forOwnName(serve)
		}
		mux.HandleFunc(pattern, serve)
	}
	private("GET /{$}", status.ServePage)
	private("GET /page/", status.ServePage)
	private("GET /status", func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, a.Monitor.Account(r.URL.Query().Has("history")))
	})
	private("GET /status/job", a.serveJob)
	if a.Pprof {
		private("GET /debug/pprof/{name...}", serveProfile)
	}
	if a.Answer != nil {
		mux.HandleFunc("POST "+queryapi.Path, a.serveQuery)
		mux.HandleFunc("GET "+status.KeysPath, a.serveKeys)
	}
	return mux
}

func (a *API) serveJob(w http.ResponseWriter, r *http.Request) {
	if job, err := a.Overview.Job(r.Context(), time.Now().Add(-pageAge)); err == nil {
		writeJSON(w, job)
	}
}

func writeJSON[T status.Worker | *status.Job | status.HotKeys | queryapi.Page](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}

// forOwnName keeps a web site from reading a loopback port through a browser, by pointing its own name at 127.0.0.1.
func (a *API) forOwnName(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if a.isOwnName(r.Host) {
			serve(w, r)
		} else {
			http.Error(w, "ask for this worker by its IP address, as localhost, or by the name in --advertise", http.StatusForbidden)
		}
	}
}

// isOwnName reports whether a Host header holds a name that no stranger's DNS server controls.
func (a *API) isOwnName(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	given, _, err := net.SplitHostPort(a.Port.Advertised)
	return net.ParseIP(host) != nil || strings.EqualFold(host, "localhost") || err == nil && strings.EqualFold(host, given)
}

func isLoopback(address string) bool {
	parsed, err := netip.ParseAddrPort(address)
	return err == nil && parsed.Addr().Unmap().IsLoopback()
}
