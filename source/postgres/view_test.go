package postgres_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
	"github.com/lockstep-streams/lockstep/source/postgres"
)

func TestAViewHasTheRightRowOrABadRecord(t *testing.T) {
	t.Run("struct", func(t *testing.T) {
		requireView(t, func(country string, bio *string) Customer { return Customer{country, bio} })
	})
	t.Run("Row", func(t *testing.T) {
		requireView(t, func(country string, bio *string) postgres.Row { return postgres.Row{"country": &country, "bio": bio} })
	})
}

func requireView[V any](t *testing.T, row func(country string, bio *string) V) {
	type change = postgres.Change[V]
	table := postgres.NewTable[int64, V]("customers", "shop.customers")
	job := processor.NewJob("job")
	table.View(job, "customers")
	d := processortest.New(t, job, processortest.Options{DeadLetterErrors: true})
	send := func(key int64, c change) { processortest.Send(d, table.Topic(), key, c) }
	send(1, change{Op: postgres.Read, Row: row("DE", new("long"))})
	send(2, change{Op: postgres.Insert, Row: row("FR", new("longer"))})
	send(3, change{Op: postgres.Insert, Row: row("IT", nil)})
	d.Crash()
	send(1, change{Op: postgres.Update, Row: row("AT", nil), Unchanged: []string{"bio"}})
	send(4, change{Op: postgres.Update, Row: row("IT", nil), OldKey: postgres.Row{"id": new("3")}})
	send(3, change{Op: postgres.Delete})
	send(5, change{Op: postgres.Update, Row: row("FR", nil), Unchanged: []string{"bio"}, OldKey: postgres.Row{"id": new("2")}})
	send(2, change{Op: postgres.Delete})
	processortest.SendMessage(d, table.Topic(), processor.Message[int64, change]{NullKey: true, Value: change{Op: postgres.Truncate}})
	processortest.SendMessage(d, table.Topic(), processor.Message[int64, change]{NullKey: true, Value: change{Op: postgres.Insert, Row: row("", nil)}})

	keys, _ := table.Topic().Codecs()
	want := map[int64]V{1: row("AT", new("long")), 4: row("IT", nil)}
	if got := processortest.Contents(d, "customers", keys, codec.JSON[V]()); !reflect.DeepEqual(got, want) {
		t.Errorf("the view holds %v, want %v", got, want)
	}
	var causes []string
	for _, letter := range d.DeadLetters() {
		causes = append(causes, letter.Error)
	}
	for _, cause := range []string{"REPLICA IDENTITY FULL", "was truncated", "a primary key"} {
		if len(causes) != 3 || !strings.Contains(strings.Join(causes, ""), cause) {
			t.Errorf("the dead letters are %q, want one with %q", causes, cause)
		}
	}
}
