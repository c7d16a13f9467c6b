package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
)

func newIn(t *testing.T, dir string, args ...string) *kafkatest.Process {
	cmd := exec.Command(kafkatest.Build(t, "."), append([]string{"new"}, args...)...)
	cmd.Dir = dir
	return kafkatest.RunCommand(t, cmd)
}

func TestANewModulePassesItsTestAtOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if code := newIn(t, dir, "my-job").Wait(); code != 0 {
		t.Fatalf("exited with %d", code)
	}
	test := exec.CommandContext(t.Context(), "go", "test")
	test.Dir = filepath.Join(dir, "my-job")
	if out, err := test.CombinedOutput(); err != nil || !strings.HasPrefix(string(out), "PASS") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestARefusedNewModuleChangesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	kept := filepath.Join(dir, "taken", "main.go")
	if err := errors.Join(os.Mkdir(filepath.Dir(kept), 0o700), os.WriteFile(kept, []byte("mine"), 0o600)); err != nil {
		t.Fatal(err)
	}
	for want, args := range map[string][]string{"a new folder": {"taken"}, "letters, digits": {"../up"}, "--clone": {"job", "--clone", dir}} {
		if p := newIn(t, dir, args...); p.Wait() != 1 || !strings.Contains(p.Log(), want) {
			t.Errorf("%q exited with %d, and must say %q", args, p.Wait(), want)
		}
	}
	folders, _ := os.ReadDir(dir)
	if text, _ := os.ReadFile(kept); string(text) != "mine" || len(folders) != 1 {
		t.Errorf("the folder has %v, and the file %q", folders, text)
	}
}
