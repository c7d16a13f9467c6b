package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/state"
	"github.com/lockstep-streams/lockstep/txn"
)

// strand leaves a transaction open under a worker's id, as that worker's death would.
func (p *patient) strand(instance string, record *kgo.Record) (id string, producer *kgo.Client) {
	id = txn.ID(p.name, instance)
	producer = p.NewClient(kgo.TransactionalID(id), kgo.TransactionTimeout(kafkatest.OpenFor))
	if err := producer.BeginTransaction(); err != nil {
		p.t.Fatal(err)
	}
	if err := producer.ProduceSync(p.Context(), record).FirstErr(); err != nil {
		p.t.Fatal(err)
	}
	return id, producer
}

func TestTransactionsShowsWhatBlocksAndFencesTheDead(t *testing.T) {
	p := newPatient(t, 1)
	p.feed(p.input, 0, "a")
	p.expect("a:1")
	foreign, endForeign := p.Begin(p.input, kafkatest.Record("key0", "b"))
	elsewhere, endElsewhere := p.Begin(p.Topic("elsewhere", 1), kafkatest.Record("k", "v"))
	defer endElsewhere(false)
	dead, _ := p.strand("dead", &kgo.Record{Topic: p.output, Value: []byte("never")})

	listed := p.lockstep("transactions", p.name).printed(t,
		foreign+` +foreign +Ongoing +[\d.]+m?s +`+kafkatest.OpenFor.String()+` +`+p.input+`\[0\]@1\n`, regexp.QuoteMeta(dead)+` +departed +Ongoing .*`+p.output+`\[0\]`)
	if strings.Contains(listed.output, elsewhere) {
		t.Errorf("a transaction that blocks nothing of the job is listed:\n%s", listed.output)
	}
	p.lockstep("transactions", p.name, "--fence", foreign).failedWith(t, "does not belong")
	p.lockstep("transactions", p.name, "--fence", txn.ID(p.name, "nobody")).failedWith(t, "no transaction")
	p.lockstep("transactions", p.name, "--fence", dead).printed(t, "Fenced")
	endForeign(true)
	p.expect("b:2")
	kafkatest.Eventually(t, kafkatest.Timeout, func() error {
		if out := p.lockstep("transactions", p.name).output; !strings.Contains(out, "No transaction is open") {
			return fmt.Errorf("it shows %s", out)
		}
		return nil
	})
}

func TestALiveWorkerIsNotFenced(t *testing.T) {
	p := newPatient(t, 1)
	config := p.config()
	config.InstanceID = "alive"
	p.feed(p.input, 0, "a")
	p.start(config)
	kafkatest.Eventually(t, kafkatest.Timeout, func() error {
		if len(p.news()) == 0 {
			return fmt.Errorf("%s is empty", p.output)
		}
		return nil
	})
	id, producer := p.strand("alive", &kgo.Record{Topic: p.output})
	p.lockstep("transactions", p.name, "--json").printed(t, `"owner": "member"`)
	p.lockstep("transactions", p.name, "--fence", id).failedWith(t, "may be alive")
	if err := producer.EndTransaction(p.Context(), kgo.TryCommit); err != nil {
		t.Errorf("the transaction was fenced after all: %v", err)
	}
}

func TestResetFencesADeadWorkerFirst(t *testing.T) {
	p := newPatient(t, 1)
	p.feed(p.input, 0, "a")
	p.expect("a:1")
	uncommitted := changelog.Commit{Stage: "main", Number: 99}.Encode()
	_, zombie := p.strand("dead", &kgo.Record{Topic: names.Changelog(p.name, "main"), Key: []byte(state.CommitKey), Value: uncommitted})
	p.lockstep("reset", p.name, "--to", "start").printed(t, "goes back 1")
	p.reset("--to", "start").succeeded(t)
	if zombie.EndTransaction(p.Context(), kgo.TryCommit) == nil {
		t.Error("the dead worker's transaction committed after the reset")
	}
	p.expect("a:2")
}
