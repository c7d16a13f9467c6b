package processortest

import (
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// found describes the topics, as [layout.Job.Find] would.
func (d *Driver) found() *layout.Layout {
	for _, stage := range d.plan.Stages {
		for _, in := range stage.Inputs {
			if !in.Rekey {
				d.topic(in.Name)
			}
		}
	}
	for _, g := range d.plan.Globals {
		d.topic(g.Topic)
	}
	for _, name := range d.plan.Outputs {
		d.topic(name)
	}
	l := &layout.Layout{Job: layout.Job{Name: d.job, Plan: &d.plan, Generation: d.generation}}
	l.Topics = map[string]topics.Info{}
	for name, t := range d.topics {
		l.Topics[name] = topics.Info{Name: name, Partitions: t.count()}
	}
	return l
}

// layOut refuses the partition counts that a worker would, and makes or grows the job's own topics.
func (d *Driver) layOut() (*layout.Layout, error) {
	lay := func() (*layout.Layout, error) {
		found := d.found()
		return found.Job.Lay(found.Listing, nil)
	}
	l, err := lay()
	if err != nil {
		return nil, err
	}
	for _, spec := range l.Internal {
		d.provide(spec.Name, spec.Partitions)
	}
	return lay()
}
