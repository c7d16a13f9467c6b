package chaos

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// firstRelease is the commit of Lockstep's first release.
const firstRelease = "1924313ecd715c8ef632e66fd239356d1fa2ab52"

// firstReleases returns an example, or one of the jobs minutes and relay, as that release builds it.
func firstReleases(t *testing.T, program string) string {
	t.Helper()
	if os.Getenv("LOCKSTEP_TEST_TOOLS") != "1" {
		t.Skip("builds the first release: set LOCKSTEP_TEST_TOOLS=1")
	}
	if exec.CommandContext(t.Context(), "git", "cat-file", "-e", firstRelease).Run() != nil {
		t.Skip("needs the first release in git's history: run git fetch --unshallow")
	}
	programs, err := buildFirstRelease()
	must(t, err)
	return filepath.Join(programs, program)
}

// buildFirstRelease works beside the test binary, where go test cleans up.
var buildFirstRelease = sync.OnceValues(func() (programs string, err error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	source, err := os.MkdirTemp(filepath.Dir(self), "first-release-")
	if err != nil {
		return "", err
	}
	for _, job := range []string{minutesJob, relayJob} {
		if err := os.CopyFS(filepath.Join(source, "examples", filepath.Base(job)), os.DirFS(job)); err != nil {
			return "", err
		}
	}
	archive, programs := filepath.Join(source, "release.tar"), filepath.Join(source, "bin")
	for _, step := range [][]string{
		{"git", "-C", "../../..", "archive", "-o", archive, firstRelease},
		{"tar", "-C", source, "-xf", archive},
		{"go", "-C", source, "build", "-buildvcs=false", "-ldflags=-w", "-o", programs + "/", "./examples/..."},
	} {
		if out, err := exec.Command(step[0], step[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%q: %w\n%s", step, err, out)
		}
	}
	return programs, nil
})
