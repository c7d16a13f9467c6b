package kafkatest

import (
	"testing"
	"time"
)

// Timeout bounds each wait of this package. It is generous, since only a failing test waits that long.
var Timeout = Stretched(time.Minute)

// OpenFor is the timeout of a transaction that a test leaves open. It outlasts any wait.
var OpenFor = 2 * Timeout

// Stretched lengthens the bound of a wait under the race detector, with which programs are many times slower.
func Stretched(bound time.Duration) time.Duration {
	if underRaceDetector() {
		return 3 * bound
	}
	return bound
}

// Eventually calls check until it returns nil. If that takes longer than timeout, the test fails with its last error.
func Eventually(t testing.TB, timeout time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", timeout, err)
		}
		time.Sleep(pause)
	}
}

// Receive returns the next value of a channel. If there is none within [Timeout], the test fails, naming what.
func Receive[T any](t testing.TB, what string, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(Timeout):
		t.Fatalf("waited %v for %s", Timeout, what)
		panic("unreachable")
	}
}
