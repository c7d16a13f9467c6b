package processor_test

import (
	"context"
	"fmt"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

type staff struct {
	Team   string
	Salary int64
}

var employees = processor.NewTopic("employees", codec.String, codec.JSON[staff]())

func teamOf(_ string, e staff) string { return e.Team }

func salary(e staff) int64 { return e.Salary }

// hireAndPart brings two people into a team, and then the better paid leaves.
func hireAndPart(d *processortest.Driver) {
	processortest.Send(d, employees, "ann", staff{"tools", 70})
	processortest.Send(d, employees, "bob", staff{"tools", 50})
	forget(d, employees, "ann")
}

func ExampleViewOf() {
	job := processor.NewJob("staff")
	showChanges(processor.ViewOf(job, "employees", employees))

	run(job, hireAndPart)
	// Output:
	// ann {tools 70}
	// bob {tools 50}
	// ann is gone
}

// A record that changes nothing is not passed on.
func ExampleAsView() {
	job := processor.NewJob("last-purchases")
	showChanges(processor.AsView(processor.From(job, purchases), "last", codec.Int64))

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 250, 0)
		buy(d, "ann", 250, 0)
		buy(d, "ann", 300, 0)
	})
	// Output:
	// ann 250
	// ann 300
}

// Each purchase changes what its customer owes. One who owes nothing has no row.
func ExampleApply() {
	job := processor.NewJob("debts")
	showChanges(processor.Apply(processor.From(job, purchases), "debts", codec.Int64, func(debt int64, _ bool, r purchase) (int64, bool, error) {
		return debt + r.Value, debt+r.Value != 0, nil
	}))

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 250, 0)
		buy(d, "ann", 50, 0)
		buy(d, "ann", -300, 0)
	})
	// Output:
	// ann 250
	// ann 300
	// ann is gone
}

func ExampleView_Filter() {
	job := processor.NewJob("staff")
	showChanges(processor.ViewOf(job, "employees", employees).Filter("well-paid", func(_ string, e staff) bool { return e.Salary > 60 }))

	run(job, hireAndPart)
	// Output:
	// ann {tools 70}
	// ann is gone
}

func ExampleMapView() {
	job := processor.NewJob("staff")
	showChanges(processor.MapView(processor.ViewOf(job, "employees", employees), "teams", codec.String, teamOf))

	run(job, hireAndPart)
	// Output:
	// ann tools
	// bob tools
	// ann is gone
}

// Ann came and went within the minute.
func ExampleView_Coalesce() {
	job := processor.NewJob("staff")
	showChanges(processor.ViewOf(job, "employees", employees).Coalesce("calm", time.Minute))

	run(job, hireAndPart)
	// Output:
	// bob {tools 50}
}

func ExampleView_Lookup() {
	job := processor.NewJob("expenses")
	byName := processor.ViewOf(job, "employees", employees).Lookup(job, "by-name", codec.String)
	show(processor.Join(processor.From(job, purchases), byName, processor.Inner))

	run(job, func(d *processortest.Driver) {
		hireAndPart(d)
		buy(d, "ann", 250, 0)
		buy(d, "bob", 9000, 0)
	})
	// Output:
	// bob {9000 {tools 50} true true}
}

func ExampleJoinViews() {
	job := processor.NewJob("staff")
	showChanges(processor.JoinViews(processor.ViewOf(job, "employees", employees), processor.ViewOf(job, "countries", countries), "places", processor.Inner,
		codec.String, func(p processor.Pair[staff, string]) string { return p.Left.Team + " in " + p.Right }))

	run(job, func(d *processortest.Driver) {
		hireAndPart(d)
		processortest.Send(d, countries, "bob", "DE")
	})
	// Output:
	// bob tools in DE
}

// When a team moves, the row of each of its members follows.
func ExampleJoinByForeignKey() {
	job := processor.NewJob("staff")
	rooms := processor.NewTopic("rooms", codec.String, codec.String) // of each team
	showChanges(processor.JoinByForeignKey(processor.ViewOf(job, "employees", employees), processor.ViewOf(job, "rooms", rooms), "desks", processor.Inner,
		func(_ string, e staff) *string { return &e.Team },
		codec.String, func(p processor.Pair[staff, string]) string { return p.Right }))

	run(job, func(d *processortest.Driver) {
		hireAndPart(d)
		processortest.Send(d, rooms, "tools", "attic")
		processortest.Send(d, rooms, "tools", "cellar")
	})
	// Output:
	// bob attic
	// bob cellar
}

func ExampleView_Changes() {
	job := processor.NewJob("raises")
	changes := processor.ViewOf(job, "employees", employees).Changes()
	changes.Handle(func(_ context.Context, _ *processor.Tx, r processor.Record[string, processor.Change[staff]]) error {
		if c := r.Value; c.HasOld && c.HasNew {
			fmt.Println(r.Key, "gets", c.New.Salary-c.Old.Salary, "more")
		}
		return nil
	})

	run(job, func(d *processortest.Driver) {
		hireAndPart(d)
		processortest.Send(d, employees, "bob", staff{"tools", 55})
	})
	// Output: bob gets 5 more
}
