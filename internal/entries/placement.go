package entries

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/partitioner"
)

// A task holds the entries that its own calls have put, so a key's task is that of the records which use it. That is
// the key's hash only if the table is keyed as the input is, and nothing but the entries themselves shows whether it is.
// An entry in any other task would be there for --get, and the job would never see it.

// proofBits makes it less likely than one in a million that entries lie where a hash puts them by chance.
const proofBits = 20

// placement is what is known of where a table's keys belong.
type placement struct {
	table *graph.Table
	tasks int32
	// rules are the partitioners that the stage may follow, and that every entry so far does.
	rules []partitioner.Rule
	// declared means that the rule is the stage's own, and given that the user has named it for this table.
	declared, given bool
	entries         int
}

// placement looks at the chosen entries.
func (s *snapshot) placement(ctx context.Context, chosen func(held) bool) (*placement, error) {
	stage := s.table.Stage
	p := &placement{table: s.table, tasks: s.changelog.Partitions, rules: slices.Clone(partitioner.Hashes[:])}
	named, _ := stage.Home()
	if rule := cmp.Or(s.layout.Job.Generation.Rules[stage.Name], named); rule.IsHash() {
		p.rules, p.declared = []partitioner.Rule{rule}, true
	} else if slices.ContainsFunc(stage.Inputs, func(in *graph.Input) bool { return in.Rule() == partitioner.Own }) {
		p.rules = nil
	}
	return p, s.each(ctx, func(h held) error {
		if chosen(h) {
			p.learn(h.Key, h.task)
		}
		return nil
	})
}

func (p *placement) learn(key []byte, task int32) {
	key, err := p.table.RecordKey(key)
	if key == nil && err == nil {
		return
	}
	p.entries++
	p.rules = slices.DeleteFunc(p.rules, func(rule partitioner.Rule) bool { return err != nil || rule.Partition(key, p.tasks) != task })
}

// byKey reports whether a key tells its task: it belongs with a record key, and each entry that does lies where one
// partitioner puts that.
func (p *placement) byKey(key []byte) bool {
	recordKey, err := p.table.RecordKey(key)
	return p.tasks == 1 || len(p.rules) > 0 && recordKey != nil && err == nil
}

// proven reports whether the remaining rules hold for a new key too.
func (p *placement) proven() bool {
	enough := float64(p.entries)*math.Log2(float64(p.tasks)) >= proofBits
	return len(p.rules) > 0 && (enough || p.given || p.declared && p.table.Route.RoutedBy != nil)
}

// assume takes the user's word that the table's keys go by a rule, unless something says otherwise.
func (p *placement) assume(rule partitioner.Rule) error {
	if p.tasks > 1 && !slices.Contains(p.rules, rule) {
		return fmt.Errorf("--partitioner: the table's entries do not lie where %s puts their keys, or its stage follows another rule", rule)
	}
	p.rules, p.given = []partitioner.Rule{rule}, true
	return nil
}

// home returns the task to which the remaining rules send a key, if they agree.
func (p *placement) home(key []byte) (task int32, known bool) {
	key, err := p.table.RecordKey(key)
	if err != nil || key == nil || !p.proven() {
		return 0, false
	}
	task = p.rules[0].Partition(key, p.tasks)
	return task, !slices.ContainsFunc(p.rules, func(rule partitioner.Rule) bool { return rule.Partition(key, p.tasks) != task })
}

// choose returns the task in which an edit is to be made. Holders are the tasks that store its key now.
func (p *placement) choose(e edit, holders []int32) (int32, error) {
	home, known := p.home(e.Key)
	switch {
	case e.Task != nil && e.Tasks != 0 && e.Tasks != p.tasks:
		return 0, fmt.Errorf(`it is for task %d of %d, and the stage has %d: work out its task anew`, *e.Task, e.Tasks, p.tasks)
	case e.Task != nil && (*e.Task < 0 || *e.Task >= p.tasks):
		return 0, fmt.Errorf("there is no task %d: the stage has 0 to %d", *e.Task, p.tasks-1)
	case e.Task != nil && known && *e.Task != home:
		return 0, fmt.Errorf("the table's entries lie by their keys, which puts this one into task %d, and not %d", home, *e.Task)
	case e.Task != nil:
		return *e.Task, nil
	case len(holders) > 1:
		return 0, fmt.Errorf(`the tasks %v each have an entry for the key: name one with --task, or with "task" in its line`, holders)
	case len(holders) == 1:
		return holders[0], nil
	case known:
		return home, nil
	case p.tasks == 1, e.Value == nil: // No task has anything to delete.
		return 0, nil
	case !p.byKey(e.Key):
		return 0, errors.New(`the key is new, and the table's entries do not lie by their keys: ` +
			`give the partition of the input records that will use it, with --task or with "task" in its line`)
	}
	return 0, errors.New(`the key is new, and the table has too few entries to show where keys belong: if it is keyed as its input is, ` +
		`name the input's partitioner, as in --partitioner murmur2; otherwise give the key's task, with --task or with "task" in its line`)
}
