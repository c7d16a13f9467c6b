package preflight

import (
	"io"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/txn"
)

const read, write, purge = kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDelete

// topicAccess is what a job does to a topic in each role. It also reads every topic's settings.
var topicAccess = map[string]struct {
	operations []kmsg.ACLOperation
	created    bool // by the job
}{
	"input":        {[]kmsg.ACLOperation{read}, false},
	"global":       {[]kmsg.ACLOperation{read}, false},
	"output":       {[]kmsg.ACLOperation{write}, false},
	"changelog":    {[]kmsg.ACLOperation{read, write}, true},
	"repartition":  {[]kmsg.ACLOperation{read, write, purge}, true}, // Kafka has no narrower right to delete records.
	"handover":     {[]kmsg.ACLOperation{read, write, purge}, true},
	"generations":  {[]kmsg.ACLOperation{read}, false},
	"redrive":      {[]kmsg.ACLOperation{read}, false},
	"dead-letters": {[]kmsg.ACLOperation{write}, true},
}

// operationNames are spelled as kafka-acls takes them.
var operationNames = map[kmsg.ACLOperation]string{read: "Read", write: "Write", purge: "Delete"}

func listOperations(operations []kmsg.ACLOperation) string {
	var words []string
	for _, operation := range operations {
		words = append(words, operationNames[operation])
	}
	slices.Sort(words)
	return strings.Join(words, ",")
}

type topicUse struct {
	topic     string
	roles     []string
	byPattern bool
}

func (u topicUse) operations() (all []kmsg.ACLOperation) {
	for _, role := range u.roles {
		all = append(all, topicAccess[role].operations...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// topicUses lists the job's topics, in the order in which records pass through them.
func topicUses(job layout.Job) (uses []topicUse) {
	add := func(topic, role string) {
		if i := slices.IndexFunc(uses, func(u topicUse) bool { return u.topic == topic }); i < 0 {
			uses = append(uses, topicUse{topic: topic, roles: []string{role}})
		} else if !slices.Contains(uses[i].roles, role) {
			uses[i].roles = append(uses[i].roles, role)
		}
	}
	for _, g := range job.Plan.Globals {
		add(g.Topic, "global")
	}
	for _, stage := range job.Plan.Stages {
		for _, in := range stage.Inputs {
			if in.Rekey {
				add(job.Naming().Topic(in), "repartition")
			} else {
				add(in.Name, "input")
				uses[len(uses)-1].byPattern = stage.Pattern != nil
			}
		}
		for _, topic := range job.Naming().Handovers(stage) {
			add(topic, "handover")
		}
		add(job.Naming().Redrive(stage.Name), "redrive")
		add(job.Naming().Changelog(stage.Name), "changelog")
	}
	if job.Generation.Number > 0 {
		add(names.Generations(job.Name), "generations")
	}
	for _, topic := range job.Plan.Outputs {
		add(topic, "output")
	}
	add(names.DeadLetters(job.Name), "dead-letters")
	return uses
}

func printACLs(out io.Writer, job layout.Job) error {
	const heading = "RESOURCE\tPATTERN\tNAME\tOPERATIONS"
	// Workers fence each other's transactions, so each needs every id of the job.
	needed := []string{heading, "Group\tliteral\t" + job.Name + "\tRead", "TransactionalId\tprefixed\t" + txn.ID(job.Name, "") + "\tWrite"}
	toCreate := []string{heading}
	for _, use := range topicUses(job) {
		kind := "literal"
		if use.byPattern {
			kind = "each that matches"
		}
		needed = append(needed, "Topic\t"+kind+"\t"+use.topic+"\t"+listOperations(use.operations())+",DescribeConfigs")
		if slices.ContainsFunc(use.roles, func(role string) bool { return topicAccess[role].created }) {
			toCreate = append(toCreate, "Topic\tliteral\t"+use.topic+"\tCreate,Alter")
		}
	}
	if err := printSection(out, "ACLs", needed); err != nil {
		return err
	}
	return printSection(out, "Further ACLs, only if the job is to create and grow its own topics", toCreate)
}

// printGenerationACLs adds what only the cluster can tell: that the job's own topics have other names by now.
func printGenerationACLs(out io.Writer, job layout.Job) error {
	return printSection(out, "ACLs since the job was rescaled or restored, in place of those for its changelogs and re-keys", []string{
		"RESOURCE\tPATTERN\tNAME\tOPERATIONS",
		"Topic\tprefixed\t" + job.Name + "-\t" + listOperations(topicAccess["repartition"].operations) + ",DescribeConfigs",
	})
}
