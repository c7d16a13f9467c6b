package main

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"text/template"

	"github.com/spf13/cobra"

	"github.com/lockstep-streams/lockstep/internal/names"
)

const libraryPath = "github.com/lockstep-streams/lockstep"

//go:embed templates/*.tmpl
var templates embed.FS

func init() { commands = append(commands, newCommand) }

func newCommand() *cobra.Command {
	var m newModule
	cmd := &cobra.Command{
		Use:   "new NAME",
		Short: "Write a module with a job, its test and a Dockerfile, in a new folder",
		Long: `Write a module with a job, its test and a Dockerfile, in the new folder NAME. The job has that name too.
It depends on the Lockstep that this command was installed from: a clone, or a version from a git URL.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			m.Name = args[0]
			if err := m.create(cmd.Context()); err != nil {
				return err
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), nextSteps, m.Name)
			return err
		},
	}
	cmd.Flags().StringVar(&m.Clone, "clone", "", "depend on the clone of Lockstep in this `folder`")
	return cmd
}

const nextSteps = `Wrote the folder %[1]s. To try it, run "lockstep dev" in another terminal, and then:

  cd %[1]s && go test
  lockstep topics create payments balances
  echo '{"account":"ann","cents":100}' | lockstep produce payments --key account
  go run . --until-end
  lockstep consume balances --until-end
`

// newModule is what the templates are given.
type newModule struct {
	Name    string
	Library debug.Module
	Clone   string // empty if the library is downloaded
}

// create leaves nothing behind if it fails.
func (m *newModule) create(ctx context.Context) error {
	if err := names.Check("job", m.Name); err != nil {
		return err
	}
	sums, err := m.findLibrary()
	if err != nil {
		return err
	}
	if err := os.Mkdir(m.Name, 0o755); err != nil {
		return fmt.Errorf("the module needs a new folder: %w", err)
	}
	if err = m.writeFiles(sums); err == nil {
		err = m.addDependencies(ctx)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(m.Name))
	}
	return nil
}

// findLibrary returns the checksums of a clone's dependencies, so that they need not be looked up again.
func (m *newModule) findLibrary() (sums []byte, err error) {
	if info, ok := debug.ReadBuildInfo(); ok && m.Clone == "" && info.Main.Sum != "" {
		m.Library = info.Main
		return nil, nil
	}
	if _, source, _, ok := runtime.Caller(0); ok && m.Clone == "" {
		m.Clone = filepath.Join(source, "..", "..", "..")
	}
	m.Library = debug.Module{Path: libraryPath, Version: "v0.0.0"}
	if m.Clone, err = filepath.Abs(m.Clone); err != nil {
		return nil, err
	}
	if module, _ := os.ReadFile(filepath.Join(m.Clone, "go.mod")); !bytes.HasPrefix(module, []byte("module "+libraryPath)) {
		return nil, fmt.Errorf("there is no clone of Lockstep in %s: name its folder with --clone", m.Clone)
	}
	return os.ReadFile(filepath.Join(m.Clone, "go.sum"))
}

func (m *newModule) writeFiles(sums []byte) error {
	for _, file := range template.Must(template.ParseFS(templates, "templates/*")).Templates() {
		var text bytes.Buffer
		if err := file.Execute(&text, m); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(m.Name, strings.TrimSuffix(file.Name(), ".tmpl")), text.Bytes(), 0o644); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(m.Name, "go.sum"), sums, 0o644)
}

func (m *newModule) addDependencies(ctx context.Context) error {
	get := exec.CommandContext(ctx, "go", "get", "-t", ".")
	get.Dir, get.Env = m.Name, append(os.Environ(), "GOWORK=off")
	if said, err := get.CombinedOutput(); err != nil {
		return fmt.Errorf("go get could not add the module's dependencies: %w: %s", err, strings.Join(strings.Fields(string(said)), " "))
	}
	return nil
}
