package entries_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/text/encoding/unicode"

	"github.com/lockstep-streams/lockstep/internal/entries"
	"github.com/lockstep-streams/lockstep/internal/partitioner"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

func TestTheJobGoesOnFromWhatWasChangedByHand(t *testing.T) {
	b := newBank(t, 3)
	b.pay(0, named("a", 40)...)
	b.run()

	check := b.unchanged()
	b.put(entries.Target{Table: "accounts"}, `"a00"`, `{"cents":100}`).is(
		fmt.Sprintf(`- {"key":"a00","value":{"cents":1},"task":%d}`, taskOf("a00", 3)),
		fmt.Sprintf(`+ {"key":"a00","value":{"cents":100},"task":%d}`, taskOf("a00", 3)),
		"Would be: 0 added, 1 changed, 0 deleted. To do it, stop the job and add --execute.")
	b.put(execute("accounts"), `"a00"`, `{ "cents": 1 }`).is("Nothing to do: 0 added, 0 changed, 0 deleted, 1 already so.")
	b.delete(execute("accounts"), `"nobody"`).says("Nothing to do")
	check()

	b.put(execute("accounts"), `"a00"`, `{"cents":100}`).says("Done: 0 added, 1 changed, 0 deleted.")
	b.delete(execute("accounts"), `"a01"`).says("Done: 0 added, 0 changed, 1 deleted.")
	b.load(execute("accounts"), `{"key":"a02","delete":true}`, `{"key":"a03","value":{"cents":1}}`,
		`{"key":"new","value":{"cents":20}}`, `{"key":"","value":{"cents":30}}`).says("Done: 2 added, 0 changed, 1 deleted, 1 already so.")
	b.get("accounts", `"a00"`).is(`{"key":"a00","value":{"cents":100}}`)
	b.get("accounts", `"a01"`).refuses(`no entry for the key "a01"`)
	b.get("accounts", `"a0"`).refuses("no entry")

	keys := []string{"", "a00", "a01", "a02", "a03", "new"}
	b.pay(0, keys...)
	b.runGives("=31", "a00=101", "a01=1", "a02=1", "a03=2", "new=21")
	b.stateDir = t.TempDir()
	b.pay(0, keys...)
	b.runGives("=32", "a00=102", "a01=2", "a02=2", "a03=3", "new=22")
}

func taskOf(key string, tasks int32) int32 { return partitioner.Murmur2.Partition([]byte(key), tasks) }

func TestBadInputIsRefusedAndChangesNothing(t *testing.T) {
	b := newBank(t, 3)
	b.dump("accounts").refuses("has not yet run")
	b.put(execute("accounts"), `"a"`, `{}`).refuses("has not yet run")
	b.pay(0, named("a", 40)...)
	b.run()
	defer b.unchanged()()

	b.dump("acounts").refuses(`there is no table "acounts": those that can be read are accounts`)
	b.get("accounts", `a00`).refuses("a string needs its quotes")
	b.put(execute("accounts"), `"a00"`, `{"cent":1}`).refuses(`unknown field "cent"`)
	b.put(execute("accounts"), `"a00"`, ``).refuses("the value: it is not JSON")
	b.put(execute("accounts"), ``, `{}`).refuses("the key: it is not JSON")
	b.put(execute("accounts"), `"a00"`, `null`).refuses("null")
	const good = `{"key":"a00","value":{"cents":7}}`
	for bad, want := range map[string]string{
		good:                                   "line 3: it has the same key as line 1",
		`{"key":"b"}`:                          `line 3: it has no "value"`,
		`{"value":{}}`:                         `line 3: it has no "key"`,
		`{"key":"b","value":{},"delete":true}`: "both",
		`{"key":"b","valeu":{}}`:               `unknown field "valeu"`,
		`{"key":"b","Key":"c","value":{}}`:     "lower case",
		`{"key":1,"value":{}}`:                 "line 3: the key",
		`{"key":null,"value":{}}`:              "line 3: the key",
		`{"key":"b","value":{"cents":1`:        "line 3: it is not JSON",
		`[` + good + `]`:                       "one entry a line",
		"{\"key\":\"\xe9\",\"value\":{}}":      "line 3 is not UTF-8",
		`{"key":"b","value":{},"expires":"2030-01-01T00:00:00Z"}`:             "has no TTL",
		`{"key":"b","value":{},"task":3}`:                                     "there is no task 3",
		`{"key":"b","value":{},"task":1,"tasks":2}`:                           "the stage has 3",
		fmt.Sprintf(`{"key":"b","value":{},"task":%d}`, 2-taskOf("b", 3)/2*2): "lie by their keys",
		`{"key":"b","key_base64":"Yw==","value":{}}`:                          `not what "key_base64" says`,
		`{"key":"b","value_base64":"ew=="}`:                                   "do not decode",
		`{"key":"` + strings.Repeat("k", 1<<20) + `","value":{}}`:             "line 3 is too long",
	} {
		b.load(entries.Target{Table: "accounts", Execute: true}, good, "", bad).refuses(want)
	}
	b.load(entries.Target{Table: "accounts", Rule: partitioner.CRC32}, good).refuses("do not lie where CRC-32 puts")

	var many []string
	for _, key := range named(strings.Repeat("b", 100_000), 40) {
		many = append(many, `{"key":"`+key+`","value":{}}`)
	}
	b.memory = 16 << 20
	b.load(execute("accounts"), many...).refuses("load the file in parts")
	b.memory = 1 << 30
	b.put(execute("accounts"), `"`+strings.Repeat("k", 2<<20)+`"`, `{}`).refuses("max.message.bytes")
}

func TestAFileLoadsAsEditorsSaveIt(t *testing.T) {
	b := newBank(t, 1)
	b.run()
	const clean = "{\"key\":\"é\",\"value\":{\"cents\":1}}\n{\"key\":\"b\",\"value\":{\"cents\":2}}\n"
	preview := entries.Target{Table: "accounts"}
	want := b.load(preview, clean).says("2 added")
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for _, saved := range []string{"\ufeff" + windows, wide, strings.ReplaceAll(clean, "\n", "\r"), "\n " + strings.ReplaceAll(clean, "\n", "\t\n\n"), strings.TrimSpace(clean)} {
		b.load(preview, saved).says(want)
	}
	b.load(preview, "").is("Nothing to do: the file has no entries.")
	b.load(execute("accounts"), clean).says("Done")
	b.delete(preview, "\"e\u0301\"").says("another key that looks the same")
	b.delete(preview, `"è"`).is("Nothing to do: 0 added, 0 changed, 0 deleted, 1 already so.")
}

func TestARunningJobIsReadAndNotChanged(t *testing.T) {
	b := newBank(t, 2)
	b.pay(0, "a")
	defer b.start()()
	kafkatest.Eventually(t, kafkatest.Timeout, func() error { return b.get("accounts", `"a"`).err })
	b.put(execute("accounts"), `"a"`, `{"cents":5}`).refuses("running")
	b.dump("accounts").is(`{"key":"a","value":{"cents":1}}`)
}

func TestOffsetsThatWereMovedAreNotCoveredUp(t *testing.T) {
	b := newBank(t, 1)
	b.pay(0, "a", "a")
	b.run()
	var moved kadm.Offsets
	moved.AddOffset(b.input, 0, 1, -1)
	if err := b.Admin.CommitAllOffsets(b.Context(), b.job, moved); err != nil {
		t.Fatal(err)
	}
	defer b.unchanged()()
	b.put(execute("accounts"), `"a"`, `{"cents":5}`).refuses("lockstep reset")
	b.dump("accounts").is(`{"key":"a","value":{"cents":2}}`)
}

func TestAnotherBuildsTypesAreNeitherReadNorWritten(t *testing.T) {
	b := newBank(t, 1)
	b.more = func(job *processor.Job, _ *payments, _ *processor.Topic[string, string]) {
		processor.NewTable(job, "limits", codec.String, codec.Int64)
	}
	b.run()
	b.put(execute("limits"), `"a"`, `5`).says("Done")

	b.more = func(job *processor.Job, _ *payments, _ *processor.Topic[string, string]) {
		processor.NewTable(job, "limits", codec.String, codec.Uint64)
	}
	b.dump("limits").refuses("limits")

	b.more = func(job *processor.Job, _ *payments, _ *processor.Topic[string, string]) {
		upgrade := func(cents int64) (account, error) { return account{cents}, nil }
		processor.NewTable(job, "limits", codec.String, codec.Upgrade(2, codec.Int64, codec.JSON[account](), upgrade))
	}
	b.dump("limits").is(`{"key":"a","value":{"cents":5}}`)
	b.put(execute("limits"), `"b"`, `{"cents":6}`).refuses("run this build once first")
	b.run()
	b.put(execute("limits"), `"b"`, `{"cents":6}`).says("Done")
	b.dump("limits").is(`{"key":"a","value":{"cents":5}}`, `{"key":"b","value":{"cents":6}}`)
}
