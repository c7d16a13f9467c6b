package jobmain

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/operate"
	"github.com/lockstep-streams/lockstep/internal/partitioner"
	"github.com/lockstep-streams/lockstep/internal/retired"
	"github.com/lockstep-streams/lockstep/internal/worker"
)

// command is something that a job's program does in place of running. A flag of its name asks for it.
type command struct {
	name string
	// usage names the flag's argument in backquotes, unless it has none.
	usage      string
	noArgument bool
	// needs and takes are the options that must go with it, and those that may.
	needs, takes []string
	run          func(context.Context, *operate.Job, request) error
}

// commands lists them all.
var commands = slices.Concat(wholeJobCommands, byHandCommands)

var wholeJobCommands = []command{
	{
		name: "rescale", noArgument: true, usage: "move the stopped job's state to the partition counts that it has now, and exit",
		run: func(ctx context.Context, j *operate.Job, _ request) error { return j.Rescale(ctx) },
	},
	{
		name: "save", usage: "write a savepoint of the job, which may be running, to a `file` or, for -, to standard output",
		run: func(ctx context.Context, j *operate.Job, r request) error { return j.Save(ctx, r.argument) },
	},
	{
		name: "restore", takes: []string{executeOption}, usage: "take the stopped job to the savepoint in a `file` or, for -, on standard input",
		run: func(ctx context.Context, j *operate.Job, r request) error {
			return j.Restore(ctx, r.argument, r.execute)
		},
	},
	{
		name: "remove-retired", noArgument: true, takes: []string{executeOption}, usage: "delete the topics of the re-keys and stages that this build retires",
		run: func(ctx context.Context, job *operate.Job, r request) error {
			return retired.Remove(ctx, job, r.execute)
		},
	},
}

// request is what the command line says beside a command's name.
type request struct {
	argument         string
	key, value, file string
	task             *int32
	rule             partitioner.Rule
	execute          bool
	given            []string // the options
}

// The options of commands.
const keyOption, valueOption, fileOption, executeOption = "key", "value", "file", "execute"

// asked is the commands on the command line.
type asked struct {
	commands []command
	request
}

func (a *asked) register(set *flag.FlagSet) {
	for _, c := range commands {
		if c.noArgument {
			a.declareSwitch(set, c.name, c.usage, func() { a.commands = append(a.commands, c) })
			continue
		}
		set.Func(c.name, c.usage, func(argument string) error {
			a.commands, a.argument = append(a.commands, c), argument
			return nil
		})
	}
	option := func(name, usage string, into *string) {
		set.Func(name, usage, func(text string) error {
			*into, a.given = text, append(a.given, name)
			return nil
		})
	}
	option(keyOption, "for a command: a key, as `JSON`", &a.key)
	option(valueOption, "for a command: a value, as `JSON`", &a.value)
	option(fileOption, "for a command: the `file` to read, or - for standard input", &a.file)
	a.registerPlacement(set)
	a.declareSwitch(set, executeOption, "for a command: make the changes, and do not only show them", func() {
		a.execute, a.given = true, append(a.given, executeOption)
	})
}

func (*asked) declareSwitch(set *flag.FlagSet, name, usage string, turnOn func()) {
	set.BoolFunc(name, usage, func(text string) error {
		on, err := strconv.ParseBool(text)
		if on {
			turnOn()
		}
		return err
	})
}

// check refuses a command line that mixes commands, or gives one the wrong options.
func (a *asked) check() error {
	switch {
	case len(a.commands) > 1:
		return fmt.Errorf("--%s and --%s are two commands: give one at a time", a.commands[0].name, a.commands[1].name)
	case len(a.commands) == 0 && len(a.given) > 0:
		return fmt.Errorf("--%s goes with a command, and none is given: see --help", a.given[0])
	case len(a.commands) == 0:
		return nil
	}
	c := a.commands[0]
	for _, option := range c.needs {
		if !slices.Contains(a.given, option) {
			return fmt.Errorf("--%s needs --%s", c.name, option)
		}
	}
	for _, option := range a.given {
		if !slices.Contains(c.needs, option) && !slices.Contains(c.takes, option) {
			return fmt.Errorf("--%s does not take --%s", c.name, option)
		}
	}
	return nil
}

func (a *asked) run(ctx context.Context, plan *graph.Plan, config worker.Config) error {
	job, err := operate.Open(plan, config, os.Stdout)
	if err != nil {
		return err
	}
	defer job.Close()
	return a.commands[0].run(ctx, job, a.request)
}
