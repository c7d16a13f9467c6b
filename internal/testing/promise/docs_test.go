package promise

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const root = "../../.."

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func write(t *testing.T, text string, path ...string) {
	t.Helper()
	file := filepath.Join(path...)
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

var goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")

// A block that is a whole file is compiled, and run if it is a test, in a module of its own. Any other is part of an example.
func TestCodeInTheReadmeAndTheTutorialCompiles(t *testing.T) {
	checkout, err := filepath.Abs(root)
	if err != nil {
		t.Fatal(err)
	}
	dir, path := t.TempDir(), strings.TrimSuffix(module, "/")
	write(t, strings.Replace(read(t, root, "go.mod"), path, "user", 1)+"\nrequire "+path+" v0.0.0\nreplace "+path+" => \""+filepath.ToSlash(checkout)+"\"\n", dir, "go.mod")
	write(t, read(t, root, "go.sum"), dir, "go.sum")
	for folder, page := range map[string]string{"readme": "README.md", "tutorial": "docs/tutorial.md"} {
		for _, block := range goBlock.FindAllStringSubmatch(read(t, root, page), -1) {
			switch code := block[1]; {
			case strings.Contains(code, `"testing"`):
				write(t, code, dir, folder, "main_test.go")
			case strings.HasPrefix(code, "package "):
				write(t, code, dir, folder, "main.go")
			case !strings.Contains(squeezed(read(t, root, "examples/flights/main.go")+read(t, root, "examples/lake/main.go")), squeezed(code)):
				t.Errorf("%s shows code that is in neither examples/flights nor examples/lake:\n%s", page, code)
			}
		}
	}
	cmd := exec.CommandContext(t.Context(), "go", "test", "./readme", "./tutorial")
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "ok") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestPagesShowTheirExamples(t *testing.T) {
	for page, example := range map[string]string{"views": "revenue", "concepts": "wordcount"} {
		shown := goBlock.FindStringSubmatch(read(t, root, "docs", page+".md"))[1]
		if !strings.Contains(squeezed(read(t, root, "examples", example, "main.go")), squeezed(shown)) {
			t.Errorf("examples/%s lacks:\n%s", example, shown)
		}
	}
}

func TestTheRecipesAreThoseThatAreTested(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(root, "examples/cookbook/*.go")) // The pattern is well formed.
	for _, block := range goBlock.FindAllStringSubmatch(read(t, root, "docs/cookbook.md")+read(t, root, "docs/kafka-streams.md"), -1) {
		if !slices.ContainsFunc(files, func(file string) bool { return strings.Contains(squeezed(read(t, file)), squeezed(block[1])) }) {
			t.Errorf("examples/cookbook lacks:\n%s", block[1])
		}
	}
}

func squeezed(code string) string { return strings.Join(strings.Fields(code), " ") }

var link = regexp.MustCompile(`\]\(([^)#:]+)[)#]`)

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	top, _ := filepath.Glob(filepath.Join(root, "*.md"))
	below, _ := filepath.Glob(filepath.Join(root, "*", "*.md"))
	for _, page := range append(top, below...) {
		for _, target := range link.FindAllStringSubmatch(goBlock.ReplaceAllString(read(t, page), ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), target[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
