package worker

import (
	"context"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/task"
)

// PrintPlan prints the internal topics that the job needs. It writes nothing to the cluster.
func PrintPlan(ctx context.Context, out io.Writer, plan *task.Plan, config Config) error {
	p, err := newProcess(plan, config)
	if err != nil {
		return err
	}
	w := &worker{process: p}
	if w.client, err = kgo.NewClient(p.connect...); err != nil {
		return err
	}
	defer w.client.Close()
	l, err := w.survey(ctx)
	if err != nil {
		return err
	}
	for _, spec := range l.internal {
		fmt.Fprintln(out, spec.Name, spec.Partitions, spec.Settings())
	}
	return nil
}
