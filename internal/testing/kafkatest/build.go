package kafkatest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

var builds sync.Map // of func() (string, error), by target

type target struct {
	pkg  string
	race bool
}

// Build compiles a main package, once per test binary, and returns the executable. The package is an import path or
// relative to the test's directory. If the test runs under the race detector, so does the executable.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	return buildOnce(t, target{pkg, underRaceDetector()})
}

func underRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// BuildAsReleased is Build without the race detector, under which Pebble also checks its own invariants and a worker is
// tens of times slower. It is for a program that has a time limit of its own, or much data to get through.
func BuildAsReleased(t testing.TB, pkg string) string {
	t.Helper()
	return buildOnce(t, target{pkg: pkg})
}

func buildOnce(t testing.TB, what target) string {
	t.Helper()
	once, _ := builds.LoadOrStore(what, sync.OnceValues(func() (string, error) { return build(what.pkg, what.race) }))
	executable, err := once.(func() (string, error))()
	if err != nil {
		t.Fatalf("build %s: %v", what.pkg, err)
	}
	return executable
}

func build(pkg string, race bool) (string, error) {
	// Beside the test binary, where go test removes it: nothing here runs when the last test ends.
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(filepath.Dir(self), "built-")
	if err != nil {
		return "", err
	}
	executable := filepath.Join(dir, "main.exe")
	args := []string{"build", "-buildvcs=false", "-ldflags=-w", fmt.Sprint("-race=", race), "-o", executable}
	if output, err := exec.Command("go", append(args, pkg)...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return executable, dependOnSources(pkg)
}

// dependOnSources opens the directories that pkg is built from. go test notes what a test opens, and would otherwise
// reuse a cached result after they changed.
func dependOnSources(pkg string) error {
	dirs, err := exec.Command("go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", pkg).Output()
	if err != nil {
		return err
	}
	for dir := range strings.Lines(string(dirs)) {
		if _, err := os.ReadDir(strings.TrimSpace(dir)); err != nil {
			return err
		}
	}
	return nil
}
