package entries

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/graph"
)

// find returns the table of that name, if people can read it.
func find(plan *graph.Plan, name string) (*graph.Table, error) {
	var readable []string
	var found *graph.Table
	for _, stage := range plan.Stages {
		for _, table := range stage.Tables {
			if table.ByHand != nil {
				readable = append(readable, table.Name)
			}
			if table.Name == name {
				found = table
			}
		}
	}
	slices.Sort(readable)
	choice := "those that can be read are " + strings.Join(readable, ", ")
	if len(readable) == 0 {
		choice = "the job has none that can be read"
	}
	switch {
	case found != nil && found.ByHand != nil:
		return found, nil
	case found != nil:
		return nil, fmt.Errorf("%q is a step's bookkeeping (%s), and no table of keys and values: %s", name, found.Shape, choice)
	case slices.ContainsFunc(plan.Globals, func(g *graph.Global) bool { return g.Topic == name }):
		return nil, fmt.Errorf("%q is a global table, which is its topic and has no changelog: use `lockstep consume %[2]s` and `lockstep produce %[2]s`", name, name)
	}
	return nil, fmt.Errorf("there is no table %q: %s", name, choice)
}

// checkReadable refuses a task whose entries this build would misread. It reports whether the task has the table.
func checkReadable(table *graph.Table, last changelog.Commit) (has bool, err error) {
	shape, has := last.Tables[table.Name]
	if !has {
		return false, nil
	}
	if shape != table.Shape {
		return true, fmt.Errorf("%q is stored as %q, and this build would read it as %q: use the build that last ran", table.Name, shape, table.Shape)
	}
	_, _, err = table.Types.Follow(last.Types[table.Name])
	return true, err
}

// checkWritable refuses a task that this build has not run. Its commit record would not tell another build what the
// new entries are.
func checkWritable(table *graph.Table, last changelog.Commit) error {
	recorded := last.Types[table.Name]
	next, _, err := table.Types.Follow(recorded)
	if _, has := last.Tables[table.Name]; err == nil && (!has || next != recorded) {
		return fmt.Errorf("it has not yet committed %q with this build's types: run this build once first, or use the one that last ran", table.Name)
	}
	return err
}
