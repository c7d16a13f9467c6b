package report

import (
	"encoding/xml"
	"path/filepath"
	"strings"
	"testing"
)

func saved(t *testing.T, results ...Result) Results {
	t.Helper()
	path := filepath.Join(t.TempDir(), "results.jsonl")
	for _, r := range results {
		if err := Append(path, r); err != nil {
			t.Fatal(err)
		}
	}
	loaded, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func run(scenario, side, name string, value float64) Result {
	return Result{Scenario: scenario, Side: side, Scale: 1, Figures: map[string]float64{name: value}}
}

func TestTables(t *testing.T) {
	oldBuild, small, failed := run("backlog", Lockstep, "rate", 1), run("backlog", Streams, "rate", 1), run("backlog", Lockstep, "rate", 1)
	oldBuild.Setup, small.Scale, failed.Error = "old", 0.1, "3 lost"
	capped := run("join", Streams, "join/settled", 75)
	capped.Capped = []string{"join/settled"}
	text := saved(t, oldBuild, small, failed, capped,
		run("backlog", Streams, "rate", 100_000),
		run("backlog", Lockstep, "rate", 500_000), run("backlog", Lockstep, "rate", 300_000), run("backlog", Lockstep, "rate", 390_000),
		run("stop", Streams, "stop/wait", 4.8), run("stop", Lockstep, "stop/wait", 0.2),
		run("stop", Lockstep, "stop/aborts", 0), run("stop", Lockstep, "stop/aborts", 0), run("stop", Lockstep, "stop/aborts", 1),
		run("join", Lockstep, "join/settled", 5),
	).Markdown()
	for _, want := range []string{
		"| 100,000 /s | 390,000 /s (300,000 to 500,000) | 3.9× | 4.5×: **missed** | 1, 3 |",
		"| 4.8 s | 0.2 s | 24× less | 10× less: met |",
		"| 0 (0 to 1) |  | under 1: **missed** |",
		"| more than 75 s | 5 s | more than 15× less | 20× less: not shown |",
		`**backlog, lockstep failed:** "3 lost"`,
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestPlot(t *testing.T) {
	svg := saved(t, run("delay", Lockstep, "200/p50", 1), run("delay", Streams, "50000/p99", 1000)).Plot()
	var plot struct {
		Points []struct {
			X float64 `xml:"cx,attr"`
			Y float64 `xml:"cy,attr"`
		} `xml:"circle"`
	}
	if err := xml.Unmarshal([]byte(svg), &plot); err != nil {
		t.Fatal(err)
	}
	if p := plot.Points; len(p) != 2 || p[0].X != right || p[0].Y != top || p[1].X != left || p[1].Y != bottom {
		t.Errorf("the points %v are not in the corners", p)
	}
}

func TestNexmarkComparesWithTheFasterPeer(t *testing.T) {
	query := func(name, side string, rate, memory float64) Result {
		return Result{Scenario: name, Side: side, Scale: 1, Figures: map[string]float64{"rate": rate, "cpu": 1e6 / rate, "memory": memory, "compiling": memory / 100}}
	}
	results := saved(t,
		query("q0", Streams, 200_000, 300), query("q0", Flink, 100_000, 900), query("q0", Lockstep, 200_000, 200),
		query("q18", Streams, 10_000, 100), query("q18", Flink, 20_000, 100), query("q18", FlinkRocksDB, 25_000, 800), query("q18", Lockstep, 100_000, 200),
		query("q20", Lockstep, 50_000, 200))
	text := results.Markdown()
	for _, want := range []string{
		"| 200 | 100 | 200 | 1× | 5 against 5 | 200 against 300 | 3 % | 2×: **missed**; half the memory: **missed** | 1, 1, 1 |",
		"| 10 | 25, RocksDB | 100 | 4× | 10 against 40 | 200 against 800 | 8 % | 2×: met; half the memory: met | 1, 1, 1 |",
		"| Geometric mean of 2 | | | | 2× | | | | 3×: **missed** | |",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
	var chart struct {
		Bars []struct {
			Length float64 `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(results.Chart()), &chart); err != nil {
		t.Fatal(err)
	}
	if b := chart.Bars; len(b) != 7 || b[0].Length != 2*b[1].Length || b[1].Length != 2*b[2].Length {
		t.Errorf("the bars are %v", b)
	}
}
