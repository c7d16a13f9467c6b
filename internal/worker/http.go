package worker

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// serveHTTP starts the worker's HTTP port, and returns the function that closes it.
func (p *process) serveHTTP() (stop func(), err error) {
	if p.config.HTTP == "off" {
		return func() {}, nil
	}
	listener, err := listen(p.config.HTTP)
	if err != nil {
		return nil, fmt.Errorf("--http: %w", err)
	}
	p.address = advertised(p.config.Advertise, listener.Addr().String())
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(p.metrics.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /peer", p.servePeer)
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(p.status())
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second, IdleTimeout: time.Minute}
	served := make(chan struct{})
	go func() {
		defer close(served)
		_ = server.Serve(listener)
	}()
	p.log.Info("serving", "http", listener.Addr().String())
	return func() {
		_ = server.Close()
		<-served
	}, nil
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
