package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"
)

// The sides of a comparison.
const (
	Lockstep     = "lockstep"
	Streams      = "streams"
	Flink        = "flink" // with its state on the heap
	FlinkRocksDB = "flink-rocksdb"
	Debezium     = "debezium"
	Handloop     = "handloop"
	Release      = "release" // Lockstep as it was last released
)

// Result is one run of one scenario by one side.
type Result struct {
	Time     time.Time          `json:"time"`
	Scenario string             `json:"scenario"`
	Side     string             `json:"side"`
	Setup    string             `json:"setup"` // a digest of the program and its settings
	Scale    float64            `json:"scale"`
	Figures  map[string]float64 `json:"figures,omitempty"`
	Capped   []string           `json:"capped,omitempty"` // figures whose wait was given up: the truth is larger
	Note     string             `json:"note,omitempty"`
	Error    string             `json:"error,omitempty"`
}

// Results are in the order of their runs.
type Results []Result

// Append adds a result to the file at path.
func Append(path string, r Result) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(r), file.Close())
}

// Load returns the results that count, of those in the file at path.
func Load(path string) (Results, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var all Results
	for decoder := json.NewDecoder(file); ; {
		var r Result
		if err := decoder.Decode(&r); errors.Is(err, io.EOF) {
			return all.current(), nil
		} else if err != nil {
			return nil, fmt.Errorf("%s, result %d: %w", path, len(all)+1, err)
		}
		all = append(all, r)
	}
}

func (all Results) current() Results {
	scales, setups := map[string]float64{}, map[[2]string]string{}
	for _, r := range all {
		scales[r.Scenario] = r.Scale
	}
	all = slices.DeleteFunc(all, func(r Result) bool { return r.Scale != scales[r.Scenario] })
	for _, r := range all {
		setups[[2]string{r.Scenario, r.Side}] = r.Setup
	}
	return slices.DeleteFunc(all, func(r Result) bool { return r.Setup != setups[[2]string{r.Scenario, r.Side}] })
}

// figure names one measured quantity.
type figure struct{ scenario, side, name string }

// summary is a figure over its runs.
type summary struct {
	median, least, most float64
	runs                int
	scale               float64
	capped              bool
}

func (all Results) summarize(f figure) summary {
	var s summary
	var values []float64
	for _, r := range all {
		if v, ok := r.Figures[f.name]; ok && r.Scenario == f.scenario && r.Side == f.side && r.Error == "" {
			values, s.scale = append(values, v), r.Scale
			s.capped = s.capped || slices.Contains(r.Capped, f.name)
		}
	}
	if s.runs = len(values); s.runs > 0 {
		slices.Sort(values)
		s.least, s.median, s.most = values[0], (values[(s.runs-1)/2]+values[s.runs/2])/2, values[s.runs-1]
	}
	return s
}
