package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-streams/lockstep/bench/internal/report"
)

// A trial is one side's run of one scenario.
type trial struct {
	*lab
	scenario scenario
	side     string
	program  program
	result   report.Result
}

// runAll goes through every scenario before it repeats one, so that a disturbance spoils at most one run of each.
// A failed run is recorded, and the others go on.
func (l *lab) runAll(ctx context.Context, chosen []scenario) error {
	failures := 0
	for run := range l.runs {
		for _, s := range chosen {
			for _, side := range s.sides {
				if s.repeatsItself && run > 0 {
					continue
				}
				t := &trial{lab: l, scenario: s, side: side}
				err := t.run(ctx)
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				if err != nil {
					failures++
				}
			}
		}
	}
	if failures > 0 {
		return fmt.Errorf("failed runs: %d", failures)
	}
	return nil
}

func (t *trial) run(ctx context.Context) (err error) {
	start := time.Now()
	if t.program, err = t.build(ctx, t.side, t.scenario.job); err == nil {
		err = t.scenario.run(ctx, t)
	}
	if err != nil && ctx.Err() == nil {
		log.Printf("%s, %s FAILED: %v", t.scenario.name, t.side, err)
		t.result.Error, _, _ = strings.Cut(err.Error(), "\n")
	}
	if ctx.Err() == nil && (err != nil || !t.scenario.repeatsItself) {
		err = errors.Join(err, t.save())
	}
	log.Printf("%s, %s took %.0f s", t.scenario.name, t.side, time.Since(start).Seconds())
	return err
}

// figures are measurements by name.
type figures map[string]float64

// record adds figures to the result, under the name of a case if there is one.
func (t *trial) record(under string, measured figures) {
	if t.result.Figures == nil {
		t.result.Figures = figures{}
	}
	for name, value := range measured {
		t.result.Figures[strings.TrimPrefix(under+"/"+name, "/")] = value
	}
}

// save appends the result to the file, and starts a new one.
func (t *trial) save() error {
	r := t.result
	t.result = report.Result{}
	r.Time, r.Scenario, r.Side, r.Scale = time.Now().UTC(), t.scenario.name, t.side, t.scale
	r.Setup = strings.Join(append([]string{t.program.digest}, t.extras()...), " ")
	var line strings.Builder
	for _, name := range slices.Sorted(maps.Keys(r.Figures)) {
		fmt.Fprintf(&line, " %s=%.2f", name, r.Figures[name])
	}
	log.Printf("%s, %s:%s", r.Scenario, r.Side, &line)
	err := report.Append(t.results, r)
	if err != nil {
		log.Print(err)
	}
	return err
}

// extras lists what the command line changes about the side's workers.
func (t *trial) extras() (words []string) {
	switch t.side {
	case report.Lockstep, report.Release:
		if words = slices.Concat(t.lockstepFlags, t.lockstepEnv); t.profile != "" {
			words = append(words, "--pprof")
		}
	case report.Streams:
		if words = slices.Clone(t.streamsSettings); t.cutsShort() {
			words = append(words, "--quick")
		}
	case report.Flink, report.FlinkRocksDB:
		words = t.flinkSettings
	}
	return words
}

func (t *trial) onFlink() bool { return t.side == report.Flink || t.side == report.FlinkRocksDB }

// cutsShort reports whether this run gives up its longest wait.
func (t *trial) cutsShort() bool { return t.quick && t.side == report.Streams && t.scenario.slow }
