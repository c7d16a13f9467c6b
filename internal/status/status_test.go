package status

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestOfTwoClaimsTheLaterGenerationCounts(t *testing.T) {
	stages, claim := []Stage{{Name: "main", Partitions: 2}}, []Task{{Stage: "main", State: Running}}
	job := Combine("j", []Worker{{Instance: "new", Generation: 5, Stages: stages, Tasks: claim}, {Instance: "old", Generation: 4, Stages: stages, Tasks: claim}}, nil)
	if owner, other := job.Task("main", 0).Instance, job.Task("main", 1).State; owner != "new" || other != Unowned {
		t.Errorf("task 0 is on %s, and task 1 is %s", owner, other)
	}
}

func TestGatherSaysWhyAWorkerGaveNoAccount(t *testing.T) {
	answers := map[string]http.HandlerFunc{
		"":                func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"job":"j","instance":"i"}`) },
		"another worker":  func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"job":"j","instance":"k"}`) },
		"too large":       func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `"`+strings.Repeat("x", maxAccountBytes)) },
		"with status 302": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/elsewhere", http.StatusFound) },
		"in time":         func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	}
	for want, answer := range answers {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			server := httptest.NewServer(answer)
			defer server.Close()
			var got string
			for range 20 { // On a busy machine any answer may be late.
				_, unreachable := Gather(t.Context(), NewClient(), "j", []Member{{"i", server.Listener.Addr().String()}}, false)
				if got = fmt.Sprint(unreachable); strings.Contains(got, want) && (want == "") == (len(unreachable) == 0) {
					return
				}
			}
			t.Errorf("got %s", got)
		})
	}
}

func TestThePageMayLoadNothingFromElsewhere(t *testing.T) {
	w := httptest.NewRecorder()
	ServePage(w, httptest.NewRequest(http.MethodGet, "/", nil))
	policy := w.Header().Get("Content-Security-Policy")
	if !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") || strings.Contains(w.Body.String(), "//") {
		t.Errorf("the policy is %q, and the page:\n%s", policy, w.Body)
	}
}

func FuzzCombine(f *testing.F) {
	f.Add(`[{"stages":[{"name":"s","partitions":2}],"tasks":[{"stage":"s","partition":-1},{"stage":"s","partition":1,"state":"standby"}]}]`)
	f.Add(`[{"stages":[{"name":"s","partitions":2147483647}],"rounds":[{}],"history":[{}]}]`)
	f.Fuzz(func(t *testing.T, accounts string) {
		var workers []Worker
		if json.Unmarshal([]byte(accounts), &workers) == nil && len(Combine("j", workers, nil).Workers) != len(workers) {
			t.Error("a worker was lost")
		}
	})
}
