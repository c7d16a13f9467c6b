package letters_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/apipb"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/letters"
	"github.com/lockstep-streams/lockstep/internal/operate"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/worker"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/codec/protobuf"
)

// shop reads Protobuf, and re-keys it by name. It rejects a value without a root in its second stage.
type shop struct {
	*kafkatest.Cluster
	t                  *testing.T
	job, input, output string
}

var mixins = protobuf.Codec[*apipb.Mixin]()

func (s shop) build() *processor.Job {
	type record = processor.Record[string, *apipb.Mixin]
	job, out := processor.NewJob("shop"), processor.NewTopic(s.output, codec.String, codec.String)
	job.Writes(out)
	in := processor.From(job, processor.NewTopic(s.input, codec.Int32, mixins))
	byName := processor.Rekey(in, "names", codec.String, mixins, func(r processor.Record[int32, *apipb.Mixin]) string { return r.Value.GetName() })
	byName.Handle(func(_ context.Context, tx *processor.Tx, r record) error {
		if r.Value.GetRoot() == "" {
			return errors.New("no root")
		}
		out.Emit(tx, r.Key, r.Key+":"+r.Value.GetRoot())
		return nil
	})
	return job
}

func (s shop) run() {
	s.t.Helper()
	config := processor.Config{
		Brokers: s.Brokers, Job: s.job, StateDir: s.t.TempDir(), UntilEnd: true, DeadLetterErrors: true, HTTP: "off", Logger: slog.New(slog.DiscardHandler),
	}
	if err := s.build().Run(s.Context(), config); err != nil {
		s.t.Fatal(err)
	}
}

// command returns what it has printed, without times, and its error.
func (s shop) command(run func(*operate.Job) error) string {
	s.t.Helper()
	plan, err := s.build().Stage(graph.MainStage).(graph.Holder).Builder().Build()
	if err != nil {
		s.t.Fatal(err)
	}
	var out strings.Builder
	job, err := operate.Open(plan, worker.Config{Brokers: s.Brokers, Job: s.job, Logger: slog.New(slog.DiscardHandler)}, &out)
	if err != nil {
		s.t.Fatal(err)
	}
	defer job.Close()
	if err := run(job); err != nil {
		fmt.Fprint(&out, "error: ", err)
	}
	return regexp.MustCompile(`"failed_at":"[^"]+",`).ReplaceAllString(out.String(), "")
}

func (s shop) list() string {
	return s.command(func(job *operate.Job) error { return letters.List(s.Context(), job) })
}

// redrive gives the value in a file, as Notepad saves it.
func (s shop) redrive(id, value string, execute bool) string {
	return s.command(func(job *operate.Job) error {
		text, err := letters.ReadValue(job, kafkatest.File(s.t, "\ufeff"+value+"\r\n"))
		if err != nil {
			return err
		}
		return letters.Redrive(s.Context(), job, id, text, execute)
	})
}

func TestLettersAreShownAndMendedAsJSON(t *testing.T) {
	c := kafkatest.Start(t)
	s := shop{c, t, c.Name("shop"), c.Topic("orders", 1), c.Topic("out", 1)}
	contains := func(got string, parts ...string) {
		t.Helper()
		for _, part := range parts {
			if !strings.Contains(got, part) {
				t.Errorf("want %s in:\n%s", part, got)
			}
		}
	}
	key, _ := codec.Int32.Append(nil, 7)
	rootless, _ := mixins.Append(nil, &apipb.Mixin{Name: "tea"})
	c.Produce(s.input, &kgo.Record{Key: key, Value: []byte("junk\x1b")}, &kgo.Record{Key: key, Value: rootless})
	s.run()

	listed := s.list()
	contains(listed,
		`"key":7,"value":null,"value_text":"junk\u001b","value_base64":"anVuaxs=","stage":"main","source":"`+s.input+`[0]@0","error":"decoding its value`,
		`"key":"tea","value":{"name":"tea","root":""},"stage":"names","source":"`+s.input+`[0]@1","error":"no root"}`)
	ids := regexp.MustCompile(`\d+@\d+`).FindAllString(listed, -1)
	if len(ids) != 2 {
		t.Fatalf("the letters are %v", ids)
	}
	junk, tea := ids[0], ids[1]

	contains(s.redrive(tea, `{"name":"tea","root":"leaf"}`, false), `- {"id":"`+tea, `+ {"id":"`+tea+`","key":"tea","value":{"name":"tea","root":"leaf"}}`, "add --execute")
	contains(s.redrive(tea, `{"name":"tea","rot":"leaf"}`, true), "error: ", `unknown field "rot"`)
	contains(s.redrive(tea, `{"name":`, true), "error: ", "not JSON")
	contains(s.redrive("0@999", `{}`, true), "error: ", "0@999")
	contains(s.redrive("first", `{}`, true), "error: ", "first")
	if now := s.list(); now != listed {
		t.Errorf("the letters have changed:\n%s", now)
	}

	contains(s.redrive(tea, `{"name":"tea","root":"leaf"}`, true), "Sent back: 1.")
	contains(s.redrive(junk, `{"name":"yam","root":"tuber"}`, true), "Sent back: 1.")
	contains(s.redrive(tea, `{"name":"tea","root":"again"}`, true), "error: ", tea)
	s.run()
	if got := slices.Sorted(slices.Values(c.Values(s.output))); !slices.Equal(got, []string{"tea:leaf", "yam:tuber"}) || s.list() != "" {
		t.Errorf("the outputs are %q, and the letters:\n%s", got, s.list())
	}
}
