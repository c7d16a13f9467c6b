package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/lockstep-streams/lockstep/internal/status"
	"github.com/lockstep-streams/lockstep/internal/termtext"
)

// statusRounds is how many rounds are printed.
const statusRounds = 5

// statusSheet is tables in which every cell is plain text.
type statusSheet struct{ *tabwriter.Writer }

func (s statusSheet) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = termtext.Safe(cell)
	}
	fmt.Fprintln(s, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

// once returns a function that starts a table the first time that it is called.
func (s statusSheet) once(headings ...string) func() {
	return sync.OnceFunc(func() {
		s.row()
		s.row(headings...)
	})
}

func printStatus(out io.Writer, job status.Job, hot status.HotKeys) error {
	s := statusSheet{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	s.row(statusHeadline(job))
	s.row()
	s.row("WORKER", "ADDRESS", "TASKS", "STANDBYS", "IN/S", "OUT/S", "LAG", "ABORTS", "STATE")
	for _, w := range job.Workers {
		state := "ready"
		if w.AwaitsRollout {
			state = "waits for the rollout of outline " + w.Outline
		}
		s.row(w.Instance, w.Address, strconv.Itoa(w.Owned), strconv.Itoa(w.Standbys), humanize.Comma(int64(w.In)), humanize.Comma(int64(w.Out)),
			humanize.Comma(w.Lag), humanize.Comma(int64(w.Uncommitted)), cmp.Or(w.Unready, state))
	}
	for _, w := range job.Unreachable {
		s.row(w.Instance, w.Address, "-", "-", "-", "-", "-", "-", "unreachable: "+w.Error)
	}
	s.row()
	s.row("TASK", "WORKER", "STANDBYS", "BUSY", "MOSTLY IN", "LAG", "STATE")
	for _, stage := range job.Stages {
		for _, t := range stage.Tasks {
			busy, step := statusBusy(t.Task)
			s.row(fmt.Sprintf("%s/%d", t.Stage, t.Partition), cmp.Or(t.Instance, "-"), statusStandbys(t), busy, step, humanize.Comma(t.Lag), statusState(t.Task))
		}
	}
	printStepTimes(s, job)
	printHotKeys(s, job, hot)
	s.row()
	s.row("ROUND", "AT", "WORKERS", "TOOK", "CAUSE")
	for _, r := range job.Rounds[:min(len(job.Rounds), statusRounds)] {
		s.row(fmt.Sprint(r.Generation), r.At.Local().Format(time.DateTime), strconv.Itoa(r.Members), statusSeconds(r.Seconds, time.Millisecond), r.Cause)
	}
	return s.Flush()
}

func statusHeadline(job status.Job) string {
	var running, tasks int
	var lag int64
	for _, stage := range job.Stages {
		for _, t := range stage.Tasks {
			if tasks, lag = tasks+1, lag+t.Lag; t.State == status.Running {
				running++
			}
		}
	}
	return fmt.Sprintf("Job %s: %d of %d tasks running, lag %s", job.Name, running, tasks, humanize.Comma(lag))
}

func statusStandbys(t status.JobTask) string {
	var names []string
	for _, h := range t.Standbys {
		if h.Warm {
			names = append(names, h.Instance)
		} else {
			names = append(names, h.Instance+" (catching up)")
		}
	}
	return cmp.Or(strings.Join(names, ", "), "-")
}

func statusState(t status.Task) string {
	state := t.State
	if t.State == status.Restoring && t.RestoreLag > 0 {
		state += fmt.Sprintf(" %.0f%%, %s left", 100*float64(t.Restored)/float64(t.Restored+t.RestoreLag), statusSeconds(t.RestoreSeconds, time.Second))
	}
	if t.TimeAwaits != "" {
		state += ", no event time yet from " + t.TimeAwaits
	} else if !t.Watermark.IsZero() {
		state += ", event time " + t.Watermark.Format(time.RFC3339)
	}
	if t.Waiting != "" {
		state += fmt.Sprintf(", has waited %s for: %s", statusSeconds(t.WaitingSeconds, 100*time.Millisecond), t.Waiting)
	}
	return state
}

func statusSeconds(seconds float64, unit time.Duration) string {
	return time.Duration(seconds * float64(time.Second)).Round(unit).String()
}
