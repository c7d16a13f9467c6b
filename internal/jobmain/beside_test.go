package jobmain

import (
	"context"
	"slices"
	"testing"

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
