package runner

import (
	"context"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/catalog"
)

// gauges are the metrics that only a source has. Every worker looks at the slot by itself, so that they stay true
// while the task is held up or has no owner.
type gauges struct {
	worker                *sourceWorker
	lag, retained, unread *prometheus.Desc
	slot                  atomic.Pointer[catalog.Slot] // nil if the last look failed
}

func newGauges(w *sourceWorker) *gauges {
	describe := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc("lockstep_source_"+name, help, nil, prometheus.Labels{"job_name": w.group()})
	}
	return &gauges{
		worker:   w,
		lag:      describe("lag_bytes", "How far the end of PostgreSQL's log is beyond what the slot knows to be in Kafka."),
		retained: describe("retained_bytes", "How much of its log PostgreSQL keeps for the slot."),
		unread:   describe("unread_tables", "Tables that a snapshot has still to read, if this worker runs the source."),
	}
}

// Describe implements [prometheus.Collector].
func (g *gauges) Describe(ch chan<- *prometheus.Desc) {
	ch <- g.lag
	ch <- g.retained
	ch <- g.unread
}

// Collect implements [prometheus.Collector].
func (g *gauges) Collect(ch chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, value int64) {
		ch <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value))
	}
	if slot := g.slot.Load(); slot != nil {
		gauge(g.lag, slot.Behind(slot.Confirmed))
		gauge(g.retained, slot.Behind(slot.Restart))
	}
	var unread int64
	if t := g.worker.task.Load(); t != nil {
		unread = t.unread.Load()
	}
	gauge(g.unread, unread)
}

// watchSlot returns when ctx ends. It reports no errors, since the task meets the same.
func (g *gauges) watchSlot(ctx context.Context) {
	// Under another name, its session is not taken for one of a former owner.
	server := g.worker.server.Named(g.worker.slot() + " lag")
	for {
		if db, err := server.Connect(ctx); err == nil {
			g.follow(ctx, db)
			db.Close()
		}
		g.slot.Store(nil)
		if !loop.Sleep(ctx, reviewEvery) {
			return
		}
	}
}

func (g *gauges) follow(ctx context.Context, db *catalog.DB) {
	for {
		slot, err := db.Slot(ctx, g.worker.slot())
		if err != nil {
			return
		}
		g.slot.Store(&slot)
		if !loop.Sleep(ctx, reviewEvery) {
			return
		}
	}
}
