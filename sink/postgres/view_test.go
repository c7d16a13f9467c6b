package postgres

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

type audit struct {
	By *string `json:"by"`
}

type total struct {
	audit
	Orders int
	Cents  int64 `json:"cents" db:"sum"`
	Secret int   `db:"-"`
}

func landsAView(r *rig) {
	r.Query(`CREATE TABLE totals (country text PRIMARY KEY, orders int, sum bigint, by text, kept text DEFAULT 'default')`)
	view := View(Options{URL: r.URL}, processor.NewTopic(r.topic, codec.String, codec.JSON[total]()), "totals", "country")
	expect := func(want string) {
		r.t.Helper()
		config := r.config
		config.UntilEnd, config.DeadLetterErrors = true, true
		err := view(r.Context(), config)
		if got := fmt.Sprint(r.Query(`SELECT totals::text FROM totals ORDER BY 1`)); got != want || err != nil {
			r.t.Fatalf("the table holds %s, want %s (%v)", got, want, err)
		}
	}
	r.Produce(r.topic, kafkatest.Record("DE", `{"Orders":1,"cents":5,"by":"a"}`), kafkatest.Record("FR", `{}`), &kgo.Record{Key: []byte{}, Value: []byte(`{"cents":1}`)})
	expect(`[("",0,1,,default) (DE,1,5,a,default) (FR,0,0,,default)]`)
	r.Query(`UPDATE totals SET kept = 'changed'`)
	r.Produce(r.topic, kafkatest.Record("DE", `{"Orders":2,"cents":9}`), &kgo.Record{Key: []byte("FR")}, &kgo.Record{Key: []byte("IT")}, &kgo.Record{Value: []byte("{}")})
	expect(`[("",0,1,,changed) (DE,2,9,,changed)]`)

	r.statements = func(record) ([]Statement, error) {
		return []Statement{Delete("totals", Row{"country": (*string)(nil)})}, nil
	}
	r.feed(0, "a")
	r.refusal(`column "country" is null`)
}

func TestAViewsColumnsComeFromItsTypes(t *testing.T) {
	type window struct {
		Shop  string
		Start time.Time
	}
	statements, err := viewStatements[window, int]("t", nil)
	if err != nil {
		t.Fatal(err)
	}
	made, _ := statements(processor.Record[window, int]{})
	if got := fmt.Sprint(made[0].columns()); got != "[shop start value]" {
		t.Errorf("the columns are %s", got)
	}
	_, unnamed := viewStatements[string, total]("t", nil)
	_, tooFew := viewStatements[window, total]("t", []string{"a"})
	if both := fmt.Sprint(errors.Join(unnamed, tooFew)); !strings.Contains(both, "needs 1 column") || !strings.Contains(both, "needs 2 column") {
		t.Errorf("got %s", both)
	}
}
