package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/internal/worker"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/catalog"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/position"
	"github.com/lockstep-streams/lockstep/txn"
)

// planPatience bounds all that a plan asks of the cluster and the database.
const planPatience = time.Minute

// A planner prints the sections of --plan.
type planner struct {
	*sourceWorker
	out io.Writer
}

// printPlan is --plan. The ACLs come first and need no cluster, since a user who lacks them can learn no more.
func (s Source) printPlan(ctx context.Context, out io.Writer, config worker.Config) error {
	w, err := s.newWorker(config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, planPatience)
	defer cancel()
	p := planner{w, out}
	if err := p.section("ACLs", p.aclRows()); err != nil {
		return err
	}
	return w.connected(func() error { return catalog.Explain(p.print(ctx)) })
}

func (p planner) section(title string, rows []string) error {
	if len(rows) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(p.out, 0, 0, 2, ' ', 0)
	_, err := fmt.Fprintf(table, "Source %s: %s\n  %s\n\n", p.Name, title, strings.Join(rows, "\n  "))
	return errors.Join(err, table.Flush())
}

func (p planner) aclRows() []string {
	rows := []string{
		"RESOURCE\tPATTERN\tNAME\tOPERATIONS",
		"Group\tliteral\t" + p.group() + "\tRead",
		"TransactionalId\tprefixed\t" + txn.ID(p.group(), "") + "\tWrite",
		"Topic\tliteral\t" + p.positionTopic() + "\tRead,Write,DescribeConfigs,Create",
	}
	for _, r := range p.Routes {
		rows = append(rows, "Topic\tliteral\t"+r.Topic+"\tWrite,DescribeConfigs,Create")
	}
	return rows
}

func (p planner) print(ctx context.Context) error {
	found, err := failure.RetryBriefly(ctx, planPatience/2, func() (map[string]topics.Info, error) { return p.findTopics(ctx) })
	if err != nil {
		return err
	}
	if err := p.section("topics", p.topicRows(found)); err != nil {
		return err
	}
	db, err := p.server.Connect(ctx)
	if err != nil {
		return err
	}
	defer db.Close()
	// A source that is running moves its slot. So the slot is looked at first, and cannot then be ahead of the position.
	before, err := db.Slot(ctx, p.slot())
	if err != nil {
		return err
	}
	var stored position.State
	if own, exists := found[p.positionTopic()]; exists {
		if stored, _, err = p.readPosition(ctx, own, nil); err != nil {
			return err
		}
	}
	has, err := p.survey(ctx, db)
	if err != nil {
		return err
	}
	has.slot.Confirmed = before.Confirmed
	if err := p.judge(stored.Position, has); err != nil {
		return err
	}
	rows, refusal := p.tableRows(stored, has, found)
	return errors.Join(refusal, p.section("tables", rows), p.section("statements to run", p.statements(has)), p.section("progress", p.progressRows(stored, has)))
}

func (p planner) topicRows(found map[string]topics.Info) []string {
	rows := []string{"NAME\tPARTITIONS\tSTATE"}
	for _, spec := range p.specs() {
		row := fmt.Sprintf("%s\t%d\tto be created with %s", spec.Name, spec.Partitions, spec.SettingsText())
		if have, exists := found[spec.Name]; exists {
			row = fmt.Sprintf("%s\t%d\texists", have.Name, have.Partitions)
		}
		rows = append(rows, row)
	}
	return rows
}

func (p planner) tableRows(stored position.State, has survey, found map[string]topics.Info) (rows []string, refusal error) {
	rows = []string{"TABLE\tTOPIC\tKEY\tSTATE"}
	for i, r := range p.Routes {
		table, state := has.tables[i], "to be read"
		if was, known := stored.ByTopic[r.Topic]; known {
			refusal, state = errors.Join(refusal, checkTopic(was, found[r.Topic])), string(was.Phase)
			if damage, why := catalog.Compare(was.Shape, table.Shape); damage != catalog.Intact && !was.CoversNothing() {
				state = "to be read again, since " + why
			}
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s", table.Name, r.Topic, cmp.Or(strings.Join(table.Key, ", "), "-"), state))
	}
	return rows, refusal
}

func (p planner) progressRows(stored position.State, has survey) []string {
	slot := fmt.Sprintf("slot %s is to be created", p.slot())
	if stored.LSN != 0 {
		slot = fmt.Sprintf("the position is %s, and %s of the log are still to be read", stored.LSN, humanize.IBytes(uint64(has.slot.Behind(stored.LSN))))
	}
	return []string{slot}
}
