package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/status"
	"github.com/lockstep-streams/lockstep/internal/termtext"
	"github.com/lockstep-streams/lockstep/internal/testing/e2e"
	"github.com/lockstep-streams/lockstep/processor"
)

// heat sends slow orders to one partition. Two of three have the same key.
func (f *fleet) heat(partition int32) {
	var records []*kgo.Record
	for i := range 600 {
		key := hostile
		if i%3 == 0 {
			key = customer(i)
		}
		records = append(records, f.order(key, e2e.Order{Slow: true}))
	}
	f.ProduceTo(f.input, partition, records...)
}

// awaitHotKey waits until the worker shows the key of heat as the job's hottest.
func (w *worker) awaitHotKey(token string) (hottest status.HotKey) {
	w.t.Helper()
	client := status.NewClient()
	defer client.CloseIdleConnections()
	eventually(w.t, func() error {
		hot := status.FetchKeys(w.t.Context(), client, w.address, "", token)
		if len(hot.Keys) == 0 || hot.Withheld {
			return fmt.Errorf("the hot keys are %+v", hot)
		}
		hottest = hot.Keys[0]
		return equal("the hottest key", hottest.Key, termtext.Safe(hostile))
	})
	return hottest
}

func TestABusyTaskShowsItsStepToAllAndItsKeyToThoseWhoMayQuery(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	a, b := f.start(processor.Config{QueryToken: "secret"}), f.start(processor.Config{QueryToken: "secret"})
	a.await(balanced(2, 0))
	f.heat(1)
	a.await(func(job status.Job) error {
		hot, cold := job.Task("main", 1), job.Task("main", 2)
		if len(hot.Steps) == 0 || hot.Steps[0].Step != "1: handle" || cold.Busy == nil || *hot.Busy <= *cold.Busy || hot.Lag > 0 {
			return fmt.Errorf("the hot task is %+v, and a cold one %+v", hot, cold)
		}
		return nil
	})
	eventually(t, func() error {
		inHandler := a.metric("lockstep_busy_seconds_total", "step=1: handle") + b.metric("lockstep_busy_seconds_total", "step=1: handle")
		busiest := a.metric("lockstep_busiest_task_ratio") + b.metric("lockstep_busiest_task_ratio")
		return equal("the metrics have moved", inHandler > 0.1 && busiest > 0, true)
	})
	for _, w := range []*worker{a, b} {
		key := w.awaitHotKey("secret")
		expect(t, "the key's task", fmt.Sprint(key.Stage, key.Partition), "main1")
		for _, path := range []string{"/status?history", "/status/job", "/metrics", "/status/keys", "/status/keys?own"} {
			code, text := w.get(path)
			expect(t, path+" shows the key", strings.Contains(text, "injected"), false)
			expect(t, path+" is refused", code == http.StatusUnauthorized, strings.Contains(path, "keys"))
		}
		expect(t, "withheld", status.FetchKeys(t.Context(), http.DefaultClient, w.address, "", "wrong").Withheld, true)
	}
}

func TestWithoutATokenKeysAreNotShownThroughAProxy(t *testing.T) {
	t.Parallel()
	w := newFleet(t).start(processor.Config{})
	expect(t, "straight from loopback", w.code("/status/keys"), http.StatusOK)
	relayed := w.request(http.MethodGet, "/status/keys", "")
	relayed.Header.Set("X-Forwarded-For", "127.0.0.1")
	code, _ := w.do(relayed)
	expect(t, "through a proxy", code, http.StatusForbidden)
}
