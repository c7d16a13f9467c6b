package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// patience bounds all that Print asks of the cluster.
const patience = time.Minute

// Config is the job to be planned, and how it would be run.
type Config struct {
	Job     layout.Job
	Connect []kgo.Opt
	// SkipsHistory says that a new job would not begin at the start of its inputs.
	SkipsHistory bool
}

// Print prints the ACLs and topics that the job needs, how well the cluster suits it, and what running this build would
// change. The ACLs come first and need no cluster, since a user who lacks them can learn no more. It fails if the job
// would be refused.
func Print(ctx context.Context, out io.Writer, config Config) error {
	job := config.Job
	client, err := kgo.NewClient(config.Connect...)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := printACLs(out, job); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	l, err := failure.RetryBriefly(ctx, patience/2, func() (*layout.Layout, error) { return job.Survey(ctx, client) })
	if err != nil {
		return conn.Explain(err)
	}
	if l.Job.Generation.Number > 0 {
		if err := printGenerationACLs(out, l.Job); err != nil {
			return err
		}
	}
	if err := printSection(out, "Topics", topicRows(l)); err != nil {
		return err
	}
	findings := checkCluster(ctx, client, l, config.SkipsHistory)
	if err := printSection(out, "Cluster", findings.rows()); err != nil {
		return err
	}
	commits, err := failure.RetryBriefly(ctx, patience/2, func() (map[string][]changelog.Commit, error) { return judgeTasks(ctx, client, l) })
	if err != nil {
		return conn.Explain(err)
	}
	changes := plannedChanges(l, commits)
	if len(changes) == 0 {
		changes = []string{"none"}
	}
	if err := printSection(out, "Changes that this build would make", changes); err != nil {
		return err
	}
	return cmp.Or(findings.refusal(), printRollout(ctx, out, client, job, outlineDiffers(l, commits)))
}

func printRollout(ctx context.Context, out io.Writer, client *kgo.Client, job layout.Job, changesOutline bool) error {
	workers, err := Workers(ctx, client, job.Name)
	if errors.Is(err, coordinator.ErrFormat) {
		return fmt.Errorf("a `lockstep reset` or another repair is running, or group %s has members that are not Lockstep's workers, as a stopped Kafka Streams application has for 45 s: "+
			"see `lockstep groups describe %[1]s`: %[2]w", job.Name, err)
	} else if err != nil {
		return conn.Explain(err)
	}
	how, refusal := planRollout(job, workers, changesOutline)
	return cmp.Or(printSection(out, "How it would roll out", []string{how}), refusal)
}

// printSection prints rows whose columns are separated by tabs.
func printSection(out io.Writer, title string, rows []string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, err := fmt.Fprintf(table, "%s\n  %s\n\n", title, strings.Join(rows, "\n  "))
	return errors.Join(err, table.Flush())
}

func topicRows(l *layout.Layout) []string {
	rows := []string{"NAME\tROLE\tPARTITIONS\tSETTINGS"}
	for _, use := range topicUses(l.Job) {
		name, role := use.topic, strings.Join(use.roles, ",")
		if i := slices.IndexFunc(l.Internal, func(s topics.Spec) bool { return s.Name == name }); i >= 0 {
			rows = append(rows, fmt.Sprintf("%s\t%s\t%d\t%s", name, role, l.Internal[i].Partitions, l.Internal[i].SettingsText()))
		} else if have, exists := l.Topics[name]; exists {
			rows = append(rows, fmt.Sprintf("%s\t%s\t%d\t-", name, role, have.Partitions))
		}
	}
	return rows
}
