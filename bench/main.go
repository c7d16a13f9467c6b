// Bench measures Lockstep against Kafka Streams, Flink and a loop written by hand, on real Kafka, with every output checked.
// It needs Linux, and runs from the repository's root. README.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lockstep-streams/lockstep/bench/internal/report"
)

// lastRelease is the commit that changes are measured against.
const lastRelease = "1924313"

// options is the command line.
type options struct {
	brokers, results, plot, chart, profile string
	release                                string
	only, sides                            []string
	lockstepFlags, lockstepEnv             []string
	streamsSettings, flinkSettings         []string
	brokerPID, runs                        int
	scale                                  float64
	patience, saturate                     time.Duration
	quick, clean, list, print              bool
}

func (o *options) register(set *flag.FlagSet) {
	words := func(target *[]string, name, usage string, split func(string) []string) {
		set.Func(name, usage, func(text string) error {
			*target = append(*target, split(text)...)
			return nil
		})
	}
	commas := func(text string) []string { return strings.Split(text, ",") }
	set.StringVar(&o.brokers, "brokers", "", "comma-separated `addresses` (default: start a broker at "+ownBroker+")")
	set.IntVar(&o.brokerPID, "broker-pid", 0, "the broker's process `id`, for its processor time (default: that of the cluster \"bench\" at "+ownBroker+")")
	words(&o.only, "only", "comma-separated `scenarios`, or nexmark for all its queries (default: all)", commas)
	words(&o.sides, "sides", "comma-separated `sides`: "+strings.Join(allSides, ", ")+" (default: all)", commas)
	set.StringVar(&o.release, "release", lastRelease, "the git `revision` that the side release is built from")
	set.IntVar(&o.runs, "runs", 1, "how often to run each scenario")
	set.Float64Var(&o.scale, "scale", 1, "a `factor` for counts and durations")
	set.BoolVar(&o.quick, "quick", false, "cut Kafka Streams' longest runs short, and say so in the tables")
	set.DurationVar(&o.patience, "patience", time.Minute, "how long a run may go without progress")
	set.DurationVar(&o.saturate, "saturate", 10*time.Minute, "how long the scenario saturated lasts, whatever the scale")
	set.StringVar(&o.results, "results", "bench/results.jsonl", "the `file` to which results are appended")
	set.StringVar(&o.plot, "plot", "", "write the plot of delay against load to this SVG `file`")
	set.StringVar(&o.chart, "chart", "", "write the chart of Nexmark's queries to this SVG `file`")
	set.BoolVar(&o.print, "print", false, "run nothing: print the tables from --results")
	set.BoolVar(&o.list, "list", false, "list the scenarios")
	set.BoolVar(&o.clean, "clean", false, "delete the preloaded inputs that were used, instead of keeping them for next time")
	words(&o.lockstepFlags, "lockstep-flags", "more `flags` for Lockstep's workers, separated by spaces", strings.Fields)
	words(&o.lockstepEnv, "lockstep-env", "more `NAME=VALUE` for their environment, separated by spaces", strings.Fields)
	words(&o.streamsSettings, "streams-settings", "more `name=value` for Kafka Streams, separated by spaces", strings.Fields)
	words(&o.flinkSettings, "flink-settings", "more `name=value` for Flink, separated by spaces", strings.Fields)
	set.StringVar(&o.profile, "profile", "", "write a processor profile of Lockstep's timed part to this `file`, with any * replaced by the scenario")
}

func main() {
	log.SetFlags(log.Ltime)
	var o options
	o.register(flag.CommandLine)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, o)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o options) error {
	if o.list {
		for _, s := range allScenarios() {
			fmt.Printf("%-11s %s (%s)\n", s.name, s.about, strings.Join(s.sides, ", "))
		}
		return nil
	}
	if o.print {
		return show(o)
	}
	chosen, err := o.choose()
	if err != nil {
		return err
	}
	if runtime.GOOS != "linux" {
		return errors.New("the benchmark reads /proc, and so needs Linux")
	}
	l, err := openLab(ctx, o)
	if err != nil {
		return err
	}
	defer l.close()
	return errors.Join(l.runAll(ctx, chosen), show(o))
}

// choose returns the scenarios to run, in the order given, each with only its chosen sides.
func (o *options) choose() ([]scenario, error) {
	if o.runs < 1 || !(o.scale > 0 && o.scale <= 10) {
		return nil, errors.New("--runs must be at least 1, and --scale above 0 and at most 10")
	}
	for _, side := range o.sides {
		if !slices.Contains(allSides, side) {
			return nil, fmt.Errorf("--sides: %q is none of %s", side, strings.Join(allSides, ", "))
		}
	}
	var chosen []scenario
	for _, name := range o.only {
		named := slices.DeleteFunc(allScenarios(), func(s scenario) bool { return s.name != name && s.suite != name })
		if name == "" || len(named) == 0 {
			return nil, fmt.Errorf("--only: no scenario is called %q; see --list", name)
		}
		chosen = append(chosen, named...)
	}
	if len(o.only) == 0 {
		chosen = allScenarios()
	}
	for i, s := range chosen {
		chosen[i].sides = slices.DeleteFunc(slices.Clone(s.sides), func(side string) bool {
			return len(o.sides) > 0 && !slices.Contains(o.sides, side)
		})
	}
	return chosen, nil
}

func show(o options) error {
	results, err := report.Load(o.results)
	if err != nil {
		return err
	}
	fmt.Print(results.Markdown())
	if o.plot != "" {
		err = os.WriteFile(o.plot, []byte(results.Plot()), 0o644)
	}
	if o.chart != "" {
		err = errors.Join(err, os.WriteFile(o.chart, []byte(results.Chart()), 0o644))
	}
	return err
}
