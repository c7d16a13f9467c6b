package jobmain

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
// unlike a fixed memory limit, this cannot make a program that holds more than the budget collect without pause.
func paceCollector(memory int64) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	const leastPercent, mostPercent = 10, 400
	live, scanned := readMetric("/gc/heap/live:bytes")+1, readMetric("/gc/scan/heap:bytes")
	growth := max(memory*7/10-live, scanned/2)
	percent := min(max(100*growth/live, leastPercent), mostPercent)
	debug.SetGCPercent(int(percent))

	// The limit leaves room for that growth, and so only makes the runtime return free pages. The rest of the
	// budget is for the program's code.
	other := readMetric("/memory/classes/total:bytes")
	for _, class := range []string{"objects", "free", "released"} {
		other -= readMetric("/memory/classes/heap/" + class + ":bytes")
	}
	debug.SetMemoryLimit(max(memory*7/8, other+live*(100+percent)/100))
	runtime.AddCleanup(new(*byte), paceCollector, memory) // Again after the next collection.
}

func readMetric(name string) int64 {
	samples := []metrics.Sample{{Name: name}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64())
}
