package httpapi

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

// Port is a listener, and the address at which peers reach it. Both are zero under --http off.
type Port struct {
	net.Listener
	Advertised string
}

// Server is the port of a process. Its job, its sinks and its sources each serve a [Part] on it.
type Server struct {
	Port
	parts   *parts
	owner   *sharing
	http    *http.Server
	serving sync.WaitGroup
}

// sharing keeps a port open for as long as anyone uses it.
type sharing struct {
	mu     sync.Mutex
	server *Server
	users  int
}

type sharingKey struct{}

// Share returns a context under which all calls of [Open] get the same port.
func Share(ctx context.Context) context.Context {
	if ctx.Value(sharingKey{}) != nil {
		return ctx
	}
	return context.WithValue(ctx, sharingKey{}, new(sharing))
}

// byAddress holds a *sharing for each fixed address. A program that runs a job and a sink by itself, without
// processor.Main, may give both the same one.
var byAddress sync.Map

func sharingOf(ctx context.Context, address string) *sharing {
	if _, port, _ := net.SplitHostPort(address); port != "" && port != "0" {
		owner, _ := byAddress.LoadOrStore(address, new(sharing))
		return owner.(*sharing)
	}
	return Share(ctx).Value(sharingKey{}).(*sharing)
}

// Open listens at the value of --http, unless the port is shared and open already. An address without a host means
// loopback. Advertise is a host, a host and port, or empty. Call [Server.Serve] or [Server.Release] afterwards.
func Open(ctx context.Context, address, advertise string, log *slog.Logger) (*Server, error) {
	owner := sharingOf(ctx, address)
	owner.mu.Lock()
	defer owner.mu.Unlock()
	if owner.users == 0 {
		s := &Server{owner: owner, parts: newParts()}
		if address != "off" {
			if err := s.listen(address, advertise, log); err != nil {
				return nil, fmt.Errorf("--http: %w", err)
			}
		}
		owner.server = s
	}
	owner.users++
	return owner.server, nil
}

func (s *Server) listen(address, advertise string, log *slog.Logger) error {
	host, port, err := net.SplitHostPort(cmp.Or(address, ":0"))
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return err
	}
	s.Port = Port{listener, advertised(advertise, listener.Addr().String())}
	s.http = &http.Server{
		Handler: s.parts.routes(), ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 5 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 128 << 10,
	}
	s.serving.Go(func() {
		<-s.parts.begun // Until then, a request waits instead of finding nothing.
		_ = s.http.Serve(listener)
	})
	log.Info("serving", "http", listener.Addr().String())
	return nil
}

// Serve serves a part until ctx ends, and then releases the port.
func (s *Server) Serve(ctx context.Context, part Part) {
	defer s.Release()
	s.parts.add(&part)
	defer s.parts.remove(&part)
	<-ctx.Done()
}

// Release undoes one Open. The last one closes the port.
func (s *Server) Release() {
	s.owner.mu.Lock()
	defer s.owner.mu.Unlock()
	s.owner.users--
	if s.owner.users == 0 && s.http != nil {
		_ = s.http.Close()
		s.parts.begin()
		s.serving.Wait()
	}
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
