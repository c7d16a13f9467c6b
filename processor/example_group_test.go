package processor_test

import (
	"fmt"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

// Totals that follow every hire, raise, move and departure.
func ExampleGroupBy() {
	job := processor.NewJob("teams")
	teams := processor.GroupBy(processor.ViewOf(job, "employees", employees), "teams", codec.String, teamOf)
	heads, payroll := processor.Count(teams), processor.Sum(teams, salary)
	showChanges(processor.Select(teams, codec.String, func(_ string, g processor.Group) string {
		return fmt.Sprint("has ", heads.Of(g), " who earn ", payroll.Of(g))
	}))

	run(job, hireAndPart)
	// Output:
	// tools has 1 who earn 70
	// tools has 2 who earn 120
	// tools has 1 who earn 50
}

// Each purchase counts for ever.
func ExampleGroupStream() {
	job := processor.NewJob("lifetime")
	customers := processor.GroupStream(processor.From(job, purchases), "customers", codec.String, func(name string, _ int64) string { return name })
	spent := processor.Sum(customers, func(cents int64) int64 { return cents })
	showChanges(processor.Select(customers, codec.Int64, func(_ string, g processor.Group) int64 { return spent.Of(g) }))

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 250, 0)
		buy(d, "ann", 250, 0)
	})
	// Output:
	// ann 250
	// ann 500
}

// A row is passed on only if it has changed.
func ExampleSelect() {
	job := processor.NewJob("teams")
	teams := processor.GroupBy(processor.ViewOf(job, "employees", employees), "teams", codec.String, teamOf)
	heads := processor.Count(teams)
	showChanges(processor.Select(teams, codec.JSON[bool](), func(_ string, g processor.Group) bool { return heads.Of(g) > 0 }))

	run(job, hireAndPart)
	// Output:
	// tools true
}

func ExampleCount() {
	job := processor.NewJob("teams")
	teams := processor.GroupBy(processor.ViewOf(job, "employees", employees), "teams", codec.String, teamOf)
	column := processor.Count(teams)
	showChanges(processor.Select(teams, codec.Int64, func(_ string, g processor.Group) int64 { return column.Of(g) }))

	run(job, hireAndPart)
	// Output:
	// tools 1
	// tools 2
	// tools 1
}

func ExampleSum() {
	job := processor.NewJob("teams")
	teams := processor.GroupBy(processor.ViewOf(job, "employees", employees), "teams", codec.String, teamOf)
	column := processor.Sum(teams, salary)
	showChanges(processor.Select(teams, codec.Int64, func(_ string, g processor.Group) int64 { return column.Of(g) }))

	run(job, hireAndPart)
	// Output:
	// tools 70
	// tools 120
	// tools 50
}

func ExampleMin() {
	job := processor.NewJob("teams")
	teams := processor.GroupBy(processor.ViewOf(job, "employees", employees), "teams", codec.String, teamOf)
	column := processor.Min(teams, salary)
	showChanges(processor.Select(teams, codec.Int64, func(_ string, g processor.Group) int64 { return column.Of(g) }))

	run(job, hireAndPart)
	// Output:
	// tools 70
	// tools 50
}

// When the greatest leaves, the next takes its place.
func ExampleMax() {
	job := processor.NewJob("teams")
	teams := processor.GroupBy(processor.ViewOf(job, "employees", employees), "teams", codec.String, teamOf)
	column := processor.Max(teams, salary)
	showChanges(processor.Select(teams, codec.Int64, func(_ string, g processor.Group) int64 { return column.Of(g) }))

	run(job, hireAndPart)
	// Output:
	// tools 70
	// tools 50
}

func ExampleCountDistinct() {
	job := processor.NewJob("teams")
	teams := processor.GroupBy(processor.ViewOf(job, "employees", employees), "teams", codec.String, teamOf)
	column := processor.CountDistinct(teams, func(e staff) bool { return e.Salary > 40 })
	showChanges(processor.Select(teams, codec.Int64, func(_ string, g processor.Group) int64 { return column.Of(g) }))

	run(job, hireAndPart)
	// Output:
	// tools 1
}

// A struct ranks by its first field, then by the next.
func ExampleTop() {
	job := processor.NewJob("teams")
	teams := processor.GroupBy(processor.ViewOf(job, "employees", employees), "teams", codec.String, teamOf)
	type earner struct {
		Salary int64
		Name   string
	}
	column := processor.Top(teams, 2, func(name string, e staff) earner { return earner{e.Salary, name} })
	showChanges(processor.Select(teams, codec.JSON[[]earner](), func(_ string, g processor.Group) []earner { return column.Of(g) }))

	run(job, hireAndPart)
	// Output:
	// tools [{70 ann}]
	// tools [{70 ann} {50 bob}]
	// tools [{50 bob}]
}

// A sum of squares, from which a variance follows.
func ExampleReduce() {
	job := processor.NewJob("teams")
	teams := processor.GroupBy(processor.ViewOf(job, "employees", employees), "teams", codec.String, teamOf)
	column := processor.Reduce(teams, processor.Reducer[staff, int64]{
		Codec:  codec.Int64,
		Rows:   codec.JSON[staff](),
		Add:    func(squares int64, e staff) int64 { return squares + e.Salary*e.Salary },
		Remove: func(squares int64, e staff) int64 { return squares - e.Salary*e.Salary },
	})
	showChanges(processor.Select(teams, codec.Int64, func(_ string, g processor.Group) int64 { return column.Of(g) }))

	run(job, hireAndPart)
	// Output:
	// tools 4900
	// tools 7400
	// tools 2500
}
