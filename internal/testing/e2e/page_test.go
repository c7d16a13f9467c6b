package e2e_test

import (
	"html"
	"os"
	"strings"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/status"
	"github.com/lockstep-streams/lockstep/internal/testing/e2e"
	"github.com/lockstep-streams/lockstep/processor"
)

func TestThePageShowsTheJobInABrowserAndKeepsTextAsText(t *testing.T) {
	t.Parallel()
	browser := tool(t, "chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server",
		"--user-data-dir="+t.TempDir(), "--enable-logging=stderr", "--virtual-time-budget=1000", "--dump-dom")
	if os.Geteuid() == 0 {
		browser.Args = append(browser.Args, "--no-sandbox")
	}
	f := newFleet(t)
	a := f.start(processor.Config{InstanceID: "first", Standbys: 1})
	f.start(processor.Config{InstanceID: "second", Standbys: 1, Rack: hostile})
	a.await(balanced(2, 1))
	f.buy(20)
	f.heat(1)
	f.ProduceTo(f.input, 0, f.order("x", e2e.Order{Retry: hostile}))
	a.await(func(job status.Job) error {
		return equal("it has waited", job.Task("main", 0).WaitingSeconds > 2, true)
	})
	a.awaitHotKey("")

	var log strings.Builder
	browser.Args, browser.Stderr = append(browser.Args, "http://"+a.address), &log
	out, err := browser.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &log)
	}
	page := string(out)
	contains(t, page, "6 of 6 tasks running on 2 workers", ">second<", f.input, "re-key to stage", "table sold", "<polyline", "a worker joined", "Task main/0")
	expect(t, "tiles", strings.Count(page, `class="task running`), 2*partitions)
	asText := html.EscapeString("<img src=x id=injected onerror=alert(1)>") + `\u001b[2J\u202e`
	contains(t, page, asText+"</li>", asText+"</span>")
	contains(t, page, "% busy", ">1: handle<", html.EscapeString("<img src=x id=injected onerror=alert(1)>")+`\x1b[2J\u202e</span></code>`)
	expect(t, "control characters are on the page", strings.ContainsAny(page, "\x1b\u202e"), false)
	expect(t, "the console has a message in "+log.String(), strings.Contains(log.String(), ":CONSOLE"), false)
}
