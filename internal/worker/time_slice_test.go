package worker

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyQuickTasksWithABacklogWaitForASliceAndNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cores := make(chan struct{}, 1)
		waited := func(slice *timeSlice, stride time.Duration, behind bool) time.Duration {
			slice.resetTimer()
			time.Sleep(stride)
			began := time.Now()
			slice.renew(t.Context(), behind)
			return time.Since(began)
		}
		holder, other := &timeSlice{cores: cores}, &timeSlice{cores: cores}
		if waited(holder, 0, true) > 0 || !holder.held {
			t.Fatal("a free slice was not taken at once")
		}
		if waited(other, 0, false) > 0 || waited(other, slowStride, true) > 0 {
			t.Error("a task that keeps up, or a slow one, waited")
		}
		if got := waited(other, 0, true); got != slicePatience || other.held {
			t.Errorf("beside a blocked holder a task waited %s", got)
		}
		if waited(holder, slowStride, true); len(cores) > 0 {
			t.Error("a task that turned slow kept its slice")
		}
	})
}

func TestATaskThatRekeysGivesWaySooner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for sends, want := range map[bool]time.Duration{false: sliceLength, true: sendersSlice} {
			slice := &timeSlice{cores: make(chan struct{}, 1), sends: sends, looked: time.Now()}
			if slice.renew(t.Context(), true); time.Until(slice.until) != want {
				t.Errorf("with a re-key: %v; the slice lasts %s", sends, time.Until(slice.until))
			}
		}
	})
}
