package postgres_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/pgtest"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/source/postgres"
)

type change = postgres.Change[postgres.Row]

// A lab is one source, with a schema of its own.
type lab struct {
	*kafkatest.Cluster
	t       *testing.T
	db      *pgtest.Database
	options postgres.Options
	config  processor.Config
}

func newLab(t *testing.T, server *pgtest.Server) *lab {
	l := &lab{Cluster: kafkatest.Start(t), t: t, db: server.Database(t)}
	l.options.URL = l.db.URL
	l.config = processor.Config{
		Brokers: l.Brokers, Job: l.Name("job"), StateDir: t.TempDir(), Memory: 16 << 20, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	return l
}

func (l *lab) slot() string {
	return "lockstep_" + strings.ReplaceAll(strings.ToLower(l.config.Job), "-", "_")
}

func (l *lab) exec(sql string) {
	l.t.Helper()
	conn := l.db.Connect()
	defer conn.Close(l.t.Context())
	if _, err := conn.Exec(l.t.Context(), sql); err != nil {
		l.t.Fatalf("%s: %v", sql, err)
	}
}

func (l *lab) topic(table string) string { return l.config.Job + "-" + table }

func (l *lab) source(tables ...string) func(context.Context, processor.Config) error {
	var followed []postgres.Followed
	for _, name := range tables {
		followed = append(followed, postgres.NewTable[string, postgres.Row](name, l.topic(name)))
	}
	return postgres.Source(l.options, followed...)
}

// try runs the source to its end.
func (l *lab) try(tables ...string) error {
	config := l.config
	config.UntilEnd = true
	ctx := l.Context()
	err := l.source(tables...)(ctx, config)
	if err == nil {
		return ctx.Err()
	}
	return err
}

func (l *lab) catchUp(tables ...string) {
	l.t.Helper()
	if err := l.try(tables...); err != nil {
		l.t.Fatal(err)
	}
}

func (l *lab) refuses(want string, tables ...string) {
	l.t.Helper()
	if err := l.try(tables...); err == nil || !strings.Contains(err.Error(), want) {
		l.t.Fatalf("got %v, want a refusal with %q", err, want)
	}
}

// start runs the source until stop is called, or the test ends.
func (l *lab) start(extra []kgo.Opt, tables ...string) (metrics *prometheus.Registry, ended <-chan error, stop func()) {
	config := l.config
	metrics = prometheus.NewRegistry()
	config.Registerer, config.Kafka = metrics, extra
	ctx, cancel := context.WithCancel(l.t.Context())
	result, done := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(done)
		result <- l.source(tables...)(ctx, config)
	}()
	stop = func() { cancel(); <-done }
	l.t.Cleanup(stop)
	return metrics, result, stop
}

func (l *lab) eventually(check func() error) {
	l.t.Helper()
	kafkatest.Eventually(l.t, kafkatest.Timeout, check)
}

func decode(t *testing.T, r *kgo.Record) change {
	t.Helper()
	_, changes := postgres.NewTable[string, postgres.Row]("t", "t").Topic().Codecs()
	c, err := changes.Decode(r.Value)
	if err != nil {
		t.Fatalf("%s: %v", r.Value, err)
	}
	return c
}

// ops counts a table's records by their operation.
func (l *lab) ops(table string) string {
	counts := map[postgres.Op]int{}
	for _, r := range l.Read(l.topic(table)) {
		counts[decode(l.t, r).Op]++
	}
	return strings.TrimPrefix(fmt.Sprint(counts), "map")
}

func (l *lab) requireOps(table, want string) {
	l.t.Helper()
	if got := l.ops(table); got != want {
		l.t.Fatalf("the records of %s are %s, want %s", table, got, want)
	}
}

// show leaves NULL out, as a row from before a column was added does.
func show(row postgres.Row) string {
	row = maps.Clone(row)
	maps.DeleteFunc(row, func(_ string, text *string) bool { return text == nil })
	text, _ := json.Marshal(row)
	return string(text)
}

// replay applies a topic's changes. It fails at one that repeats a row, or means one that is not there, unless rows may be read again.
func (l *lab) replay(table string, readsAgain bool) (shown []string, err error) {
	keyed, keyless := map[string]postgres.Row{}, map[string]int{}
	for _, r := range l.Read(l.topic(table)) {
		c := decode(l.t, r)
		old, exists := keyed[string(r.Key)]
		isNew := c.Op == postgres.Read || c.Op == postgres.Insert || c.Op == postgres.Update && c.OldKey != nil
		switch {
		case c.Op == postgres.Truncate:
			clear(keyed)
			clear(keyless)
		case r.Key == nil:
			if c.Old != nil {
				if keyless[show(*c.Old)]--; keyless[show(*c.Old)] < 0 {
					return nil, fmt.Errorf("no row for %.300s", r.Value)
				}
			}
			if c.Row != nil {
				keyless[show(c.Row)]++
			}
		case exists == isNew && (c.Op != postgres.Read || !readsAgain):
			return nil, fmt.Errorf("the row exists (%v) at %.300s", exists, r.Value)
		case c.Op == postgres.Delete:
			delete(keyed, string(r.Key))
		default:
			if c.OldKey != nil {
				old = keyed[*c.OldKey[c.KeyColumns[0]]]
			}
			for _, column := range c.Unchanged {
				c.Row[column] = old[column]
			}
			keyed[string(r.Key)] = c.Row
		}
	}
	for _, row := range keyed {
		shown = append(shown, show(row))
	}
	for row, copies := range keyless {
		shown = append(shown, slices.Repeat([]string{row}, copies)...)
	}
	slices.Sort(shown)
	return shown, nil
}

// rows reads a table as text, by another way than the source's.
func (l *lab) rows(table string) (shown []string) {
	conn := l.db.Connect()
	defer conn.Close(l.t.Context())
	results, err := conn.PgConn().Exec(l.t.Context(), "SET timezone = 'UTC'; TABLE "+table).ReadAll()
	if err != nil {
		l.t.Fatal(err)
	}
	for _, values := range results[1].Rows {
		row := postgres.Row{}
		for i, value := range values {
			if value != nil {
				row[results[1].FieldDescriptions[i].Name] = new(string(value))
			}
		}
		shown = append(shown, show(row))
	}
	slices.Sort(shown)
	return shown
}

func (l *lab) compare(table string, readsAgain bool) error {
	got, err := l.replay(table, readsAgain)
	if want := l.rows(table); err == nil && !slices.Equal(got, want) {
		first := 0
		for first < min(len(got), len(want)) && got[first] == want[first] {
			first++
		}
		err = fmt.Errorf("the topic gives %d rows and %s has %d; they part at\n%.400q\n%.400q", len(got), table, len(want), got[first:min(first+1, len(got))], want[first:min(first+1, len(want))])
	}
	return err
}

func (l *lab) requireEqual(tables ...string) {
	l.t.Helper()
	for _, table := range tables {
		if err := l.compare(table, false); err != nil {
			l.t.Fatal(err)
		}
	}
}
