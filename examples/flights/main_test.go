package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

var (
	flightLines  = processor.NewTopic("flights", codec.Bytes, codec.String)
	airportLines = processor.NewTopic("airports", codec.String, codec.String)
	days         = processor.NewTopic("daily-delays", codec.String, codec.JSON[Day]())
)

func fly(d *processortest.Driver, partition int32, line string) {
	processortest.SendMessage(d, flightLines, processor.Message[[]byte, string]{NullKey: true, Value: line, Partition: &partition})
}

func TestADayClosesWhenEveryPartitionHasPassedIt(t *testing.T) {
	d := processortest.New(t, flights(), processortest.Options{Partitions: 2, DeadLetterErrors: true})
	processortest.Send(d, airportLines, "SFO", `{"state":"CA"}`)
	processortest.Send(d, airportLines, "LAX", `{"state":"CA"}`)
	fly(d, 0, `{"date":"2001/01/01 08:00","delay":15,"origin":"SFO"}`)
	fly(d, 0, `{"date":"2001/01/03 08:00","delay":1,"origin":"SFO"}`)
	fly(d, 1, `{"date":"2001/01/01 23:59","delay":-5,"origin":"LAX"}`)
	fly(d, 1, `{"date":"2001/01/01 23:59","delay":9,"origin":"XXX"}`)
	fly(d, 1, `{"date":"yesterday","delay":9,"origin":"LAX"}`)
	if got := processortest.Values(d, days); len(got) > 0 {
		t.Fatalf("a day closed before partition 1 had passed it: %v", got)
	}

	fly(d, 1, `{"date":"2001/01/02 01:00","delay":0,"origin":"LAX"}`)
	if got, want := processortest.Values(d, days), []Day{{"CA", "2001-01-01", 2, 1, 10}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	dead := d.DeadLetters()
	if len(dead) != 2 || !strings.Contains(dead[0].Error, `unknown airport "XXX"`) || !strings.Contains(dead[1].Error, "yesterday") {
		t.Errorf("dead letters: %q", dead)
	}
}

// dataLines reads a file of the public flight data, which is not part of the project.
func dataLines(t *testing.T, name string) []string {
	t.Helper()
	folder := cmp.Or(os.Getenv("LOCKSTEP_TEST_FLIGHTS"), filepath.Join("..", "..", "..", "shared", "data"))
	text, err := os.ReadFile(filepath.Join(folder, name))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("%s is absent: set LOCKSTEP_TEST_FLIGHTS to the folder with the flight data", name)
	} else if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

func parse[T any](t *testing.T, lines []string) []T {
	t.Helper()
	values := make([]T, len(lines))
	for i, line := range lines {
		if err := json.Unmarshal([]byte(line), &values[i]); err != nil {
			t.Fatal(err)
		}
	}
	return values
}

type coded struct{ IATA string }

func checkDays(t *testing.T, got []Day) {
	t.Helper()
	slices.SortFunc(got, func(a, b Day) int { return cmp.Or(cmp.Compare(a.State, b.State), cmp.Compare(a.Day, b.Day)) })
	if want := parse[Day](t, dataLines(t, "daily-delays.expected.jsonl")); !slices.Equal(got, want) {
		t.Errorf("the days differ from the batch computation (-want +got):\n%.2000s", gocmp.Diff(want, got))
	}
}

func TestRealFlightsGiveTheBatchResult(t *testing.T) { runRealFlights(t) }

func TestRealFlightsGiveTheSameIfTheyAreFoldedFirst(t *testing.T) {
	*foldFirst = true
	defer func() { *foldFirst = false }()
	runRealFlights(t)
}

func runRealFlights(t *testing.T) {
	t.Helper()
	d := processortest.New(t, flights(), processortest.Options{Partitions: 4})
	d.Pause()
	airports := dataLines(t, "airports.jsonl")
	for i, airport := range parse[coded](t, airports) {
		processortest.Send(d, airportLines, airport.IATA, airports[i])
	}
	for i, line := range dataLines(t, "flights.jsonl") {
		fly(d, int32(i%4), line)
	}
	d.End()
	checkDays(t, processortest.Values(d, days))
}
