package chaos

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/pgtest"
)

// An example gets its input in three parts. The second needs some of the state that the first has left, and the third the rest.
type example struct {
	name   string
	flags  []string
	input  [3][]string // each line is a topic, a key and a value
	output string
	want   []string // each line is a key and the start of a value
}

func firstExamples(database string) []example {
	flight := func(day, origin string) string {
		return `flights - {"date":"2001/01/0` + day + ` 08:00","delay":20,"origin":"` + origin + `"}`
	}
	payment := func(id string) string { return `till a {"id":"` + id + `","cents":1}` }
	signup := func(name string) string {
		return "signups " + name + ` {"email":"` + name + `@shop.invalid","country":"DE"}`
	}
	return []example{
		{name: "etl", input: [3][]string{{signup("a")}, {signup("b")}, {signup("c")}}, output: "signups-world", want: []string{"a ", "b ", "c "}},
		{name: "wordcount", input: [3][]string{{"lines - a b"}, {"lines - a"}, {"lines - b"}}, output: "counts", want: []string{"a 1", "a 2", "b 1", "b 2"}},
		{
			name: "ledger", output: "balances",
			input: [3][]string{{`payments a {"id":"1","cents":1}`, `payments b {"id":"2","cents":2}`}, {`payments a {"id":"3","cents":4}`}, {`payments b {"id":"4","cents":8}`}},
			want:  []string{`a {"id":"1","seq":1,"cents":1}`, `a {"id":"3","seq":2,"cents":5}`, `b {"id":"2","seq":1,"cents":2}`, `b {"id":"4","seq":2,"cents":10}`},
		},
		{
			name: "orders", output: "order-outcomes",
			input: [3][]string{{`orders a {"cents":5}`, `order-payments b {"cents":7}`}, {`order-payments a {"cents":5}`}, {`orders b {"cents":7}`}},
			want:  []string{`a {"status":"shipped","paid":5}`, `b {"status":"shipped","paid":7}`},
		},
		{
			name: "sessions", output: "visits",
			input: [3][]string{
				{`clicks 1 {"user":"a","cents":1}`, `clicks 2 {"user":"b","cents":2}`},
				{`clicks 1 {"user":"a","cents":1}`, `clicks 3 {"user":"a","cents":4}`},
				{`clicks 2 {"user":"b","cents":2}`, `clicks 4 {"user":"b","cents":8}`, `clicks later {"user":"c","cents":1}`},
			},
			want: []string{`a {"clicks":2,"cents":5,`, `b {"clicks":2,"cents":10,`},
		},
		{
			name: "flights", output: "daily-delays",
			input: [3][]string{
				{`airports SFO {"state":"CA"}`, `airports JFK {"state":"NY"}`, flight("1", "SFO"), flight("1", "JFK")},
				{flight("1", "SFO")},
				{flight("1", "JFK"), flight("3", "JFK")},
			},
			want: []string{`CA {"state":"CA","day":"2001-01-01","flights":2,`, `NY {"state":"NY","day":"2001-01-01","flights":2,`},
		},
		{
			name: "warehouse", flags: []string{"--input", "till", "--database", database}, output: "distinct-payments",
			input: [3][]string{{payment("1"), payment("2")}, {payment("1"), payment("3")}, {payment("2"), payment("4")}},
			want:  []string{`a {"id":"1"`, `a {"id":"2"`, `a {"id":"3"`, `a {"id":"4"`},
		},
	}
}

func TestEachExampleOfTheFirstReleaseGoesOnFromItsDiskAndWithout(t *testing.T) {
	firstReleases(t, "ledger")
	t.Parallel()
	c, database := kafkatest.Own(t), pgtest.Start(t).Database(t) // The examples' topics have fixed names.
	for _, topic := range strings.Fields("signups-nordic late-clicks") {
		c.CreateTopic(topic, 1)
	}
	for _, e := range firstExamples(database.URL) {
		e.createTopics(c.Cluster)
		current, disk := kafkatest.BuildAsReleased(t, "../../../examples/"+e.name), t.TempDir()
		for part, run := range []struct{ executable, disk string }{{firstReleases(t, e.name), disk}, {current, disk}, {current, t.TempDir()}} {
			send(c.Cluster, e.input[part])
			w := c.Worker(run.executable, append(e.flags, "--until-end", "--state-dir", run.disk)...)
			if code := w.Wait(); code != 0 {
				t.Fatalf("run %d of %s exited with %d", part+1, e.name, code)
			}
		}
		var got []string
		for _, r := range c.Read(e.output) {
			got = append(got, string(r.Key)+" "+string(r.Value))
		}
		if slices.Sort(got); !slices.EqualFunc(got, e.want, strings.HasPrefix) {
			t.Errorf("%s (-want +got):\n%s", e.name, cmp.Diff(e.want, got))
		}
	}
	if ids := database.Query("SELECT id FROM payments ORDER BY id"); !slices.Equal(ids, strings.Fields("1 2 3 4")) {
		t.Errorf("the warehouse holds the payments %q", ids)
	}
}

func (e example) createTopics(c *kafkatest.Cluster) {
	topics := []string{e.output}
	for _, line := range slices.Concat(e.input[:]...) {
		topics = append(topics, strings.Fields(line)[0])
	}
	slices.Sort(topics)
	for _, topic := range slices.Compact(topics) {
		c.CreateTopic(topic, 1)
	}
}

// send gives the key "later" a time that ends every session.
func send(c *kafkatest.Cluster, lines []string) {
	for _, line := range lines {
		parts := strings.SplitN(line, " ", 3)
		r := kafkatest.Record(parts[1], parts[2])
		if r.Timestamp = time.Now(); parts[1] == "later" {
			r.Timestamp = r.Timestamp.Add(45 * time.Minute)
		}
		c.Produce(parts[0], r)
	}
}
