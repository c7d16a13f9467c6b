package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lockstep-streams/lockstep/internal/queryapi"
	"github.com/lockstep-streams/lockstep/internal/status"
)

// serveHTTP starts the worker's HTTP port and the monitor behind it, and returns the function that ends both.
func (p *process) serveHTTP() (stop func(), err error) {
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	if p.config.HTTP != "off" {
		listener, err := listen(p.config.HTTP)
		if err != nil {
			cancel()
			return nil, fmt.Errorf("--http: %w", err)
		}
		p.address = advertised(p.config.Advertise, listener.Addr().String())
		peers := status.NewClient()
		server := &http.Server{
			Handler: p.routes(peers, isLoopback(listener.Addr().String())), ErrorLog: slog.NewLogLogger(p.log.Handler(), slog.LevelWarn),
			ReadHeaderTimeout: 5 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 128 << 10,
		}
		running.Go(func() { _ = server.Serve(listener) })
		running.Go(func() {
			<-ctx.Done()
			_ = server.Close()
			peers.CloseIdleConnections()
		})
		p.log.Info("serving", "http", listener.Addr().String())
	}
	running.Go(func() { p.metrics.monitor.run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}, nil
}

func (p *process) routes(peers *http.Client, loopback bool) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(p.metrics.registry, promhttp.HandlerOpts{DisableCompression: true}))
	mux.Handle("GET /healthz", probe(p.metrics.monitor.unhealthy))
	mux.Handle("GET /readyz", probe(p.metrics.monitor.unready))
	mux.HandleFunc("GET /peer", p.servePeer)

	private := func(pattern string, serve http.HandlerFunc) {
		if loopback {
			serve = p.forOwnName(serve)
		}
		mux.HandleFunc(pattern, serve)
	}
	page := newOverview(p, peers, true)
	private("GET /{$}", status.ServePage)
	private("GET /page/", status.ServePage)
	private("GET /status", func(w http.ResponseWriter, r *http.Request) { writeJSON(w, p.account(r.URL.Query().Has("history"))) })
	private("GET /status/job", page.serve)
	if p.config.Pprof {
		private("GET /debug/pprof/{name...}", serveProfile)
	}
	mux.Handle("POST "+queryapi.Path, newQueries(p, peers))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func writeJSON[T status.Worker | *status.Job | queryapi.Page](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}

// forOwnName keeps a web site from reading a loopback port through a browser, by pointing its own name at 127.0.0.1.
func (p *process) forOwnName(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if p.isOwnName(r.Host) {
			serve(w, r)
		} else {
			http.Error(w, "ask for this worker by its IP address, as localhost, or by the name in --advertise", http.StatusForbidden)
		}
	}
}

// isOwnName reports whether a Host header holds a name that no stranger's DNS server controls.
func (p *process) isOwnName(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	given, _, err := net.SplitHostPort(p.address)
	return net.ParseIP(host) != nil || strings.EqualFold(host, "localhost") || err == nil && strings.EqualFold(host, given)
}

func isLoopback(address string) bool {
	parsed, err := netip.ParseAddrPort(address)
	return err == nil && parsed.Addr().Unmap().IsLoopback()
}

// listen takes an address without a host to mean loopback.
func listen(address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(cmp.Or(address, ":0"))
	if err != nil {
		return nil, err
	}
	return net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
}

// advertised is the address to tell peers.
func advertised(given, listening string) string {
	if _, _, err := net.SplitHostPort(given); err == nil {
		return given
	}
	host, port, _ := net.SplitHostPort(listening)
	if given == "" && net.ParseIP(host).IsUnspecified() {
		given, _ = os.Hostname()
	}
	return net.JoinHostPort(cmp.Or(given, host), port)
}
