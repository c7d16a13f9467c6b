package worker

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyQuickTasksWithABacklogWaitForATurnAndNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tokens := make(chan struct{}, 1)
		waited := func(turn *turn, stride time.Duration, behind bool) time.Duration {
			turn.excuse()
			time.Sleep(stride)
			began := time.Now()
			turn.renew(t.Context(), behind)
			return time.Since(began)
		}
		holder, other := &turn{tokens: tokens}, &turn{tokens: tokens}
		if waited(holder, 0, true) > 0 || !holder.held {
			t.Fatal("a free turn was not taken at once")
		}
		if waited(other, 0, false) > 0 || waited(other, slowStride, true) > 0 {
			t.Error("a task that keeps up, or a slow one, waited")
		}
		if got := waited(other, 0, true); got != turnPatience || other.held {
			t.Errorf("beside a blocked holder a task waited %s", got)
		}
		if waited(holder, slowStride, true); len(tokens) > 0 {
			t.Error("a task that turned slow kept its turn")
		}
	})
}
