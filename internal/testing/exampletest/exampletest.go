// Package exampletest stands in for the *testing.T that an Example lacks.
package exampletest

import (
	"fmt"
	"testing"
)

// T prints what would fail a test, so that it shows in the example's output.
type T struct {
	testing.TB
	cleanups []func()
}

// Helper does nothing.
func (*T) Helper() {}

// Errorf prints a line.
func (*T) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }

// Fatalf ends the example.
func (*T) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// Cleanup has End call f.
func (t *T) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

// End is deferred by the example.
func (t *T) End() {
	for _, cleanup := range t.cleanups {
		cleanup()
	}
}
