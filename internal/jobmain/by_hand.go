package jobmain

import (
	"context"
	"errors"
	"flag"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/entries"
	"github.com/lockstep-streams/lockstep/internal/letters"
	"github.com/lockstep-streams/lockstep/internal/operate"
	"github.com/lockstep-streams/lockstep/internal/partitioner"
)

// The options that say where a new key belongs.
const taskOption, partitionerOption = "task", "partitioner"

var changeOptions = []string{executeOption, taskOption, partitionerOption}

// byHandCommands read and mend state and dead letters, as JSON.
var byHandCommands = []command{
	{
		name: "dump", usage: "print every entry of a `table` as JSON, and exit",
		run: func(ctx context.Context, job *operate.Job, r request) error {
			return entries.Dump(ctx, job, r.argument)
		},
	},
	{
		name: "get", usage: "print the entry that a `table` has for --key, and exit", needs: []string{keyOption},
		run: func(ctx context.Context, job *operate.Job, r request) error {
			return entries.Get(ctx, job, r.argument, r.key)
		},
	},
	{
		name: "put", usage: "set --key to --value in a `table`, and exit", needs: []string{keyOption, valueOption}, takes: changeOptions,
		run: func(ctx context.Context, job *operate.Job, r request) error {
			return entries.Put(ctx, job, r.target(), r.key, r.value)
		},
	},
	{
		name: "delete", usage: "delete --key from a `table`, and exit", needs: []string{keyOption}, takes: []string{executeOption, taskOption},
		run: func(ctx context.Context, job *operate.Job, r request) error {
			return entries.Delete(ctx, job, r.target(), r.key)
		},
	},
	{
		name: "load", usage: "put the entries of --file, as --dump prints them, into a `table`, and exit", needs: []string{fileOption}, takes: changeOptions,
		run: func(ctx context.Context, job *operate.Job, r request) error {
			return entries.Load(ctx, job, r.target(), r.file)
		},
	},
	{
		name: "dead-letters", usage: "print the waiting dead letters, with keys and values as JSON, and exit", noArgument: true,
		run: func(ctx context.Context, job *operate.Job, _ request) error { return letters.List(ctx, job) },
	},
	{
		name: "redrive", usage: "send the dead letter with this `id` back with the JSON of --value or --file as its value, and exit",
		takes: []string{valueOption, fileOption, executeOption}, run: redrive,
	},
}

func (r request) target() entries.Target {
	return entries.Target{Table: r.argument, Task: r.task, Rule: r.rule, Execute: r.execute}
}

func redrive(ctx context.Context, job *operate.Job, r request) (err error) {
	fromFile := slices.Contains(r.given, fileOption)
	if fromFile == slices.Contains(r.given, valueOption) {
		return errors.New("give the mended value with either --value or --file; `lockstep dlq redrive` sends letters back as they are")
	}
	value := []byte(r.value)
	if fromFile {
		if value, err = letters.ReadValue(job, r.file); err != nil {
			return err
		}
	}
	return letters.Redrive(ctx, job, r.argument, value, r.execute)
}

// registerPlacement declares the options that say where a new key belongs.
func (r *request) registerPlacement(set *flag.FlagSet) {
	set.Func(taskOption, "for a command: the `number` of the task that a key belongs to", func(text string) error {
		task, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return errors.New("use a partition's number, such as 3")
		}
		r.task, r.given = new(int32(task)), append(r.given, taskOption)
		return nil
	})
	rules := map[string]partitioner.Rule{"murmur2": partitioner.Murmur2, "crc32": partitioner.CRC32, "fnv1a": partitioner.FNV1a}
	set.Func(partitionerOption, "for a command: the hash by which a table's keys find their tasks: `murmur2|crc32|fnv1a`", func(text string) error {
		rule, known := rules[strings.ToLower(strings.ReplaceAll(text, "-", ""))]
		if !known {
			return errors.New("use one of murmur2|crc32|fnv1a")
		}
		r.rule, r.given = rule, append(r.given, partitionerOption)
		return nil
	})
}
