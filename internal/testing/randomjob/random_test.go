package randomjob

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
)

var (
	seeds    = flag.String("seeds", "1-200", "the `range` of seeds to run without a broker")
	oneWay   = flag.Bool("one-way", false, "run each job in only one of the ways, by turns")
	onlyWay  = flag.Int("way", -1, "run each job only in the way with this `number`: 5 is with a restore, and 6 with a rescale")
	failures = flag.Int("failures", 1, "stop after this many failing seeds")
	shrink   = flag.Bool("shrink", true, "make a failing case as small as it can be")
	replays  = flag.String("replay", "testdata/*.json", "the `files` of the cases to replay")
)

func seedRange(t *testing.T, text string) (first, last uint64) {
	t.Helper()
	if _, err := fmt.Sscanf(text, "%d-%d", &first, &last); err != nil || first > last {
		t.Fatalf("%q is no range of seeds, such as 1-300", text)
	}
	return first, last
}

func TestRandomJobsEqualTheReference(t *testing.T) {
	first, last := seedRange(t, *seeds)
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // The heap is tiny, and would be collected in every run.
	failed := 0
	for seed := first; seed <= last && failed < *failures; seed++ {
		runs := Replays(seed)
		if *onlyWay >= 0 {
			runs = runs[min(*onlyWay, len(runs)):min(*onlyWay+1, len(runs))]
		} else if *oneWay {
			runs = runs[seed%uint64(len(runs)):][:1]
		}
		if i := slices.IndexFunc(runs, func(r Replay) bool { return r.Run(t) != nil }); i >= 0 {
			failed++
			small := runs[i]
			if *shrink {
				small = small.Shrink(t)
			}
			t.Errorf("seed %d differs from the reference. Save this as a file, and give it to -replay:\n%s\n%v", seed, small, small.Run(t))
		}
	}
}

func TestMostJobsAreRescaled(t *testing.T) {
	const jobs = 100
	rescaled := 0
	for seed := range uint64(jobs) {
		if Rescaled(Generate(seed), seed) != nil {
			rescaled++
		}
	}
	if t.Log(rescaled, "of", jobs); rescaled < jobs*2/3 {
		t.Error("too many jobs have no rescale that leaves their answer determined")
	}
}

func TestSavedCasesEqualTheReference(t *testing.T) {
	files, err := filepath.Glob(*replays)
	if err != nil || len(files) == 0 {
		t.Fatalf("no file matches %s (%v)", *replays, err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			var replay Replay
			if err := json.Unmarshal(text, &replay); err != nil {
				t.Fatal(err)
			}
			if err := replay.Run(t); err != nil {
				t.Errorf("%v\nin the job\n%s", err, Build(jobName, replay.Case))
			}
		})
	}
}

func TestTheEndlessJobEqualsTheReference(t *testing.T) {
	c := Endless()
	for n := range 600 {
		c.Input = append(c.Input, EndlessInput(1, n))
	}
	if err := (Replay{Schedule{Lag: true, Crashes: true}, c}).Run(t); err != nil {
		t.Error(err)
	}
}
