package jobmain

import (
	"context"
	"slices"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/beside"
	"github.com/lockstep-streams/lockstep/internal/worker"
)

func TestRunnersShareTheMemory(t *testing.T) {
	var got []int64
	note := func(_ context.Context, config worker.Config) error {
		got = append(got, config.Memory>>20)
		return nil
	}
	for _, c := range []struct {
		job    Runner
		config worker.Config
		want   []int64
	}{
		{note, worker.Config{Memory: 500 << 20}, []int64{300, 100, 100}},
		{nil, worker.Config{Memory: 500 << 20}, []int64{250, 250}},
		{note, worker.Config{Memory: 500 << 20, UntilEnd: true}, []int64{500, 500, 500}},
		{note, worker.Config{Memory: 40 << 20}, []int64{24, 16, 16}},
	} {
		got = nil
		for _, run := range shareMemory(c.job, []Runner{note, note}) {
			_ = run(t.Context(), c.config)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("the shares are %d MiB, want %d", got, c.want)
		}
	}
}

func TestASourceCreatesItsTopicsAndRunsFirst(t *testing.T) {
	beside.ExpectSources()
	var steps []string
	runner := func(name string) Runner {
		return func(ctx context.Context, _ worker.Config) error {
			if name == "source" {
				beside.OfferTopics(ctx, []string{"changes"}, func(context.Context) error { steps = append(steps, "topics"); return nil })
			}
			if ctx.Err() == nil {
				steps = append(steps, name)
			}
			return nil
		}
	}
	err := runBeside(t.Context(), worker.Config{UntilEnd: true}, runner("job"), []Runner{runner("sink"), runner("source")})
	if want := []string{"topics", "source", "job", "sink"}; err != nil || !slices.Equal(steps, want) {
		t.Errorf("the steps were %q, want %q (%v)", steps, want, err)
	}
}
