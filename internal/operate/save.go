package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/cut"
	"github.com/lockstep-streams/lockstep/internal/scratch"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

const (
	// caughtUpWithin is how long a pass over the job's topics may take for the next to be the last.
	caughtUpWithin = time.Second
	// maxCuts is how often a savepoint is tried.
	maxCuts = 5
)

// Save writes a savepoint to a file or, for "-", to the command's output. The job may be running.
func (j *Job) Save(ctx context.Context, file string) error {
	return j.inScratch(func(space *scratch.Space) error {
		var size cut.Size
		save := func(to io.Writer) error {
			taken, err := j.takeCut(ctx, space)
			if err == nil {
				size, err = taken.Save(to)
			}
			return err
		}
		if err := j.writeWhole(file, save); err != nil {
			return err
		}
		j.Log.Info("saved", "tasks", size.Tasks, "entries", size.Entries, "waiting_records", size.Waiting)
		return nil
	})
}

// writeWhole replaces a file only once all of it has been written.
func (j *Job) writeWhole(file string, write func(io.Writer) error) error {
	if file == "-" {
		return write(j.Out)
	}
	if info, err := os.Stat(file); file == "" || err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%q is not a plain file: name one, or give - to write to standard output", file)
	}
	partial, err := os.CreateTemp(filepath.Dir(file), ".partial-savepoint-*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", file, err)
	}
	defer func() { _ = os.Remove(partial.Name()) }() // It is gone if all went well.
	if err := cmp.Or(write(partial), partial.Sync(), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), file)
}

func (j *Job) takeCut(ctx context.Context, space *scratch.Space) (*cut.Cut, error) {
	l, err := j.Find(ctx)
	if err != nil {
		return nil, err
	}
	r, err := j.newCutReader(ctx, l, space)
	if err != nil {
		return nil, err
	}
	// The offsets may be moving. Those in the savepoint come from its commits.
	spoils := func(f *changelog.Finding) bool {
		return f.Problem == changelog.StateLost || f.Problem == changelog.OtherJob || f.Problem == changelog.InputReplaced
	}
	if err := r.judge(ctx, spoils); err != nil {
		return nil, err
	}
	for tries := 1; ; tries++ {
		if err = r.chaseAndCut(ctx); !isOvertaken(err) && !errors.Is(err, errNeverQuiet) || tries == maxCuts {
			break
		}
		j.Log.Info("trying again", "cause", err)
	}
	if err != nil {
		return nil, err
	}
	return r.cut, r.checkStillTheSame(ctx)
}

// isOvertaken reports whether the job has purged, or the brokers compacted, what was about to be read.
func isOvertaken(err error) bool {
	return errors.Is(err, cut.ErrOvertaken) || errors.Is(err, kerr.OffsetOutOfRange)
}

// chaseAndCut first reads close to the ends, so that the last pass is over before anything can overtake it.
func (r *cutReader) chaseAndCut(ctx context.Context) error {
	if err := chase(func() error { return r.passToStableEnds(ctx) }, r.job.Log); err != nil {
		return err
	}
	consistent, err := r.consistentEnds(ctx)
	if err != nil {
		return err
	}
	r.cut.Taken = time.Now()
	return r.catchUp(ctx, consistent)
}

// chase repeats a pass until one is short, or hardly shorter than the last. The job then writes nearly as fast as it
// is read, or the time goes into round trips, and another pass would gain nothing.
func chase(pass func() error, log *slog.Logger) error {
	for last := time.Duration(math.MaxInt64); ; {
		began := time.Now()
		if err := pass(); err != nil && !isOvertaken(err) {
			return err
		}
		took := time.Since(began)
		if took <= caughtUpWithin {
			return nil
		}
		log.Info("read the job's topics up to where they ended", "took", took.Round(time.Millisecond))
		if took > last/4*3 {
			return nil
		}
		last = took
	}
}

func (r *cutReader) passToStableEnds(ctx context.Context) error {
	stable, err := r.ownEnds(ctx, topics.StableEnd)
	if err != nil {
		return err
	}
	return r.catchUp(ctx, stable)
}

// checkStillTheSame refuses a cut of nothing, and one that a release or a repair has overtaken.
func (r *cutReader) checkStillTheSame(ctx context.Context) error {
	hasRun := func(s *cut.Stage) bool {
		return slices.ContainsFunc(s.Tasks, func(t *cut.Task) bool { return t.Commit.Number > 0 })
	}
	if !slices.ContainsFunc(r.cut.Stages, hasRun) {
		return fmt.Errorf("job %s has committed nothing, so there is nothing to save: check --job and --brokers", r.job.Name)
	}
	now, err := r.job.Find(ctx)
	if err != nil {
		return err
	}
	same := now.Job.Generation.Number == r.layout.Job.Generation.Number
	for name, topic := range now.Topics {
		was := r.layout.Topics[name]
		same = same && (!r.cut.IsOwn(name) || topic.ID == was.ID && topic.Partitions == was.Partitions)
	}
	if !same {
		return errors.New("the job's topics have changed while they were being saved: run the command again")
	}
	if r.offsets, err = r.job.groupOffsets(ctx); err != nil {
		return err
	}
	return r.checkNoStageIsMissed()
}
