package processor

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// paceCollector lets the heap grow to a part of the memory budget between collections, however little is live.
// Go's default collects far more often than that while the caches are small, and overshoots once they are full.
//
// Beyond that part the heap grows in step with what a collection has to read, which the caches are not part of. So,
// unlike a memory limit, this cannot make a program that holds more than the budget collect without pause.
func paceCollector(memory int64) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	const leastPercent, mostPercent = 10, 400
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	live, scanned := int64(samples[0].Value.Uint64())+1, int64(samples[1].Value.Uint64())
	growth := max(memory*7/10-live, scanned/2)
	debug.SetGCPercent(int(min(max(100*growth/live, leastPercent), mostPercent)))
	runtime.AddCleanup(new(*byte), paceCollector, memory) // Again after the next collection.
}
