package httpapi

import (
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lockstep-streams/lockstep/internal/peers"
)

// Part is what one job, sink or source serves. Each field but the name may be left out.
type Part struct {
	Name    string // its group's
	Metrics prometheus.Collector
	// Unhealthy and Unready say why a probe fails, or return "". A probe passes only if it does for every part.
	Unhealthy, Unready func() string
	Peer               *peers.Port
	// Clash is called if another part has the same name.
	Clash func()

	pages http.Handler
	isJob bool
}

// parts are those that are being served.
type parts struct {
	begun chan struct{} // closed once there has been one
	begin func()

	mu  sync.Mutex
	all []*Part // the job first
}

func newParts() *parts {
	begun := make(chan struct{})
	return &parts{begun: begun, begin: sync.OnceFunc(func() { close(begun) })}
}

func (p *parts) add(part *Part) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, other := range p.all {
		for _, either := range []*Part{part, other} {
			if other.Name == part.Name && either.Clash != nil {
				either.Clash()
			}
		}
	}
	place := len(p.all)
	if part.isJob {
		place = 0
	}
	p.all = slices.Insert(p.all, place, part)
	p.begin()
}

func (p *parts) remove(part *Part) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.all = slices.DeleteFunc(p.all, func(other *Part) bool { return other == part })
}

func (p *parts) list() []*Part {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.all)
}

// Describe implements [prometheus.Collector]. It describes nothing, since parts come and go.
func (p *parts) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (p *parts) Collect(ch chan<- prometheus.Metric) {
	for _, part := range p.list() {
		if part.Metrics != nil {
			part.Metrics.Collect(ch)
		}
	}
}

func (p *parts) routes() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(p, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}))
	mux.Handle("GET /healthz", p.probe(func(part *Part) func() string { return part.Unhealthy }))
	mux.Handle("GET /readyz", p.probe(func(part *Part) func() string { return part.Unready }))
	mux.HandleFunc("GET "+peers.Path, p.servePeer)
	mux.HandleFunc("/of/{name}/", func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("name")
		http.StripPrefix("/of/"+name, p.pagesOf(name)).ServeHTTP(w, r)
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { p.pagesOf(r.URL.Query().Get("job")).ServeHTTP(w, r) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// pagesOf returns the pages of the named part or, without a name, of the first that has any.
func (p *parts) pagesOf(name string) http.Handler {
	for _, part := range p.list() {
		if part.pages != nil && (name == "" || name == part.Name) {
			return part.pages
		}
	}
	return http.NotFoundHandler()
}

func (p *parts) servePeer(w http.ResponseWriter, r *http.Request) {
	for _, part := range p.list() {
		if part.Peer != nil && part.Peer.Job == r.URL.Query().Get("job") {
			part.Peer.ServeHTTP(w, r)
			return
		}
	}
	http.NotFound(w, r)
}

// probe answers 200 while no part's check finds anything, and otherwise 503 with what one found.
func (p *parts) probe(checkOf func(*Part) func() string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		all := p.list()
		for _, part := range all {
			check := checkOf(part)
			if check == nil {
				continue
			}
			if found := check(); found != "" {
				if len(all) > 1 {
					found = part.Name + ": " + found
				}
				http.Error(w, found, http.StatusServiceUnavailable)
				return
			}
		}
		fmt.Fprintln(w, "ok")
	}
}
