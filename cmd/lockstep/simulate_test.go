package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func simulate(t *testing.T, args ...string) (string, error) {
	var out strings.Builder
	root := rootCommand()
	root.SetOut(&out)
	root.SetArgs(append([]string{"simulate"}, args...))
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

func TestSimulatePrintsATableAndDraws(t *testing.T) {
	path := filepath.Join(t.TempDir(), "timeline.svg")
	out, err := simulate(t, "--scenario", "scale-out", "--svg", path)
	if err != nil || !regexp.MustCompile(`scale-out +lockstep +3 +0 `).MatchString(out) || strings.Contains(out, "crash") {
		t.Fatalf("got %v:\n%s", err, out)
	}
	if svg, err := os.ReadFile(path); err != nil || !strings.Contains(string(svg), ">eager-sticky<") {
		t.Fatalf("got %v:\n%s", err, svg)
	}
}

func TestSimulateNamesBadInput(t *testing.T) {
	for arg, want := range map[string]string{
		"--workers=1":       "workers must be from 2",
		"--tasks=100000000": "tasks must be from 1",
		"--restore=0":       "restore must be from 1ms",
		"--scenario=flood":  `no scenario "flood"`,
	} {
		if _, err := simulate(t, arg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", arg, err, want)
		}
	}
}
