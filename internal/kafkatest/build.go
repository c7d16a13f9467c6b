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

var builds sync.Map // of func() (string, error), by package

// Build compiles a main package, once per test binary, and returns the executable. The package is an import path or
// relative to the test's directory. If the test runs under the race detector, so does the executable.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	once, _ := builds.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return build(pkg) }))
	executable, err := once.(func() (string, error))()
	if err != nil {
		t.Fatalf("build %s: %v", pkg, err)
	}
	return executable
}

func build(pkg string) (string, error) {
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
	args := []string{"build", "-buildvcs=false", "-ldflags=-w", "-o", executable}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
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
