package httpapi

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
)

func TestPartsShareAPortUntilTheLastIsGone(t *testing.T) {
	shared := Share(t.Context())
	var address string
	serve := func(name, unready string) (stop func()) {
		server, err := Open(shared, "", "", slog.New(slog.DiscardHandler))
		if err != nil || address != "" && server.Advertised != address {
			t.Fatalf("got %v and %v, want the port %q", server, err, address)
		}
		address = server.Advertised
		metric := prometheus.NewGauge(prometheus.GaugeOpts{Name: "up", ConstLabels: prometheus.Labels{"part": name}})
		ctx, cancel := context.WithCancel(shared)
		var serving sync.WaitGroup
		serving.Go(func() {
			server.Serve(ctx, Part{Name: name, Metrics: metric, Unready: func() string { return unready }})
		})
		return func() { cancel(); serving.Wait() }
	}
	await := func(path, want string) {
		t.Helper()
		kafkatest.Eventually(t, kafkatest.Timeout, func() error {
			resp, err := http.Get("http://" + address + path)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			if body, _ := io.ReadAll(resp.Body); !strings.Contains(string(body), want) {
				return errors.New(string(body))
			}
			return nil
		})
	}
	stopJob, stopSink := serve("job", ""), serve("sink", "starting")
	await("/metrics", "up{part=\"job\"} 0\nup{part=\"sink\"} 0")
	await("/readyz", "sink: starting")
	stopSink()
	await("/readyz", "ok")
	stopJob()
	if resp, err := http.Get("http://" + address + "/readyz"); err == nil {
		resp.Body.Close()
		t.Error("the port is still open")
	}
}
