package processor

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// paceCollector lets the heap grow to a part of the memory budget between collections, however little is live.
// Go's default collects far more often than that while the caches are small, and overshoots once they are full.
// Unlike a memory limit, this cannot make a program that holds more than the budget collect without pause.
func paceCollector(ctx context.Context, memory int64) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	const leastPercent, mostPercent = 30, 400
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	percent := 100
	for tick := time.Tick(250 * time.Millisecond); ctx.Err() == nil; <-tick {
		metrics.Read(live)
		wanted := int(memory*70/int64(live[0].Value.Uint64()+1)) - 100
		if wanted = min(max(wanted, leastPercent), mostPercent); wanted/10 != percent/10 {
			percent = wanted
			debug.SetGCPercent(percent)
		}
	}
}
