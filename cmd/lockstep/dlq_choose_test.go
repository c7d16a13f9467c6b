package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest/proxy"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

func (p *patient) dlq(command string, args ...string) invocation {
	return p.lockstep(append([]string{"dlq", command, p.name}, args...)...)
}

// rejectsWithReasons has the patient reject a value that starts with "no", with the value as its error.
func (p *patient) rejectsWithReasons() {
	p.observe = func(_ *processor.Job, s *processor.Stream[string, string]) {
		s.Handle(func(_ context.Context, _ *processor.Tx, r processor.Record[string, string]) error {
			if strings.HasPrefix(r.Value, "no") && !p.cured.Load() {
				return processor.Reject(fmt.Errorf("%s", r.Value))
			}
			return nil
		})
	}
}

// letterID returns the id of the last letter with the given flags.
func (p *patient) letterID(args ...string) string {
	lines := strings.Split(strings.TrimSpace(p.dlq("list", args...).succeeded(p.t).output), "\n")
	return strings.Fields(lines[len(lines)-1])[0]
}

func TestLettersAreSummedUpAndChosen(t *testing.T) {
	p := newPatient(t, 1)
	p.rejectsWithReasons()
	for _, r := range [][2]string{{"a", "no funds in acct-1"}, {"b", "no funds in acct-22"}, {"c", `no field "x"`}, {"\xff", "no funds in acct-3"}, {"d", "bad"}} {
		p.Produce(p.input, kafkatest.Record(r[0], r[1]))
	}
	p.expect()
	p.dlq("summary").printed(t, `\n3 +main +20\S+ +20\S+ +0@\d+ +no funds in #\n1 .* a \\x1b\[31mbad\\nvalue\n1 .* no field "x"\n$`)
	p.dlq("summary", "--json", "--key=c").printed(t, `^{"letters":1,"stage":"main","error":"no field \\"x\\"",[^\n]*\n$`)
	future := time.Now().Add(time.Hour).Format(time.RFC3339)
	for flags, want := range map[string]int{
		"--error=no funds in #": 3, "--error=acct-22": 1, `--error=bad\nvalue`: 1, "--key=a": 1, "--key=": 0, "--key-base64=/w==": 1,
		"--since=1h": 5, "--until=1h": 0, "--since=" + future: 0, "--stage=main": 5, "--stage=late": 0, "--error=funds|--key=c": 0,
	} {
		if got := strings.Count(p.dlq("list", append(strings.Split(flags, "|"), "--json")...).succeeded(t).output, "\n"); got != want {
			t.Errorf("%s chooses %d letters, want %d", flags, got, want)
		}
	}

	p.cured.Store(true)
	garbage := p.letterID("--key=c")
	p.dlq("discard", "--error=field").printed(t, "no field", "Nothing was changed")
	p.dlq("discard", "--error=field", "--execute").printed(t, "Discarded: 1")
	p.dlq("discard", "--id", garbage, "--execute").printed(t, "Discarded: 0")
	p.redrive("--id", garbage).failedWith(t, "already discarded")
	p.redrive("--key=b").printed(t, "Sent back: 1")
	p.expect("no funds in acct-22:1")
	p.dlq("discard", "--id", p.letterID("--all", "--key=b"), "--execute").failedWith(t, "already redriven")
	p.redrive("--error=no funds in #").printed(t, "Sent back: 2")
	p.redrive().printed(t, "Sent back: 1")
	p.expect("no funds in acct-1:1", "no funds in acct-3:1", "bad:1")
	p.dlq("list", "--all").printed(t, `(?s)redriven.*redriven.*discarded.*redriven.*redriven`)
	p.dlq("summary").printed(t, "no dead letters")
}

func TestAnyOrderOfRedrivesAndDiscardsSettlesEachLetterOnce(t *testing.T) {
	p, random := newPatient(t, 1), rand.New(rand.NewPCG(1, 2))
	p.expect()
	p.Produce(p.input, kafkatest.Record("k", "first"))
	p.expect("first:1")
	waiting, want, total := map[string][]string{}, []string{}, 0 // by key
	for round := range 12 {
		for range random.IntN(8) {
			total++
			key, value := fmt.Sprint(random.IntN(4)), fmt.Sprint(total)
			letter := deadletter.Letter{Stage: "main", Topic: p.input, FailedAt: time.Now()}
			p.Produce(names.DeadLetters(p.name), &kgo.Record{Key: []byte(key), Value: []byte(value), Headers: letter.Attach(nil)})
			waiting[key] = append(waiting[key], value)
		}
		switch key := fmt.Sprint(random.IntN(4)); {
		case round%6 == 5:
			p.redrive().succeeded(t)
			for _, values := range waiting {
				want = append(want, values...)
			}
			clear(waiting)
		case random.IntN(2) == 0:
			p.redrive("--key", key).printed(t, fmt.Sprintf("Sent back: %d\\.", len(waiting[key])))
			want, waiting[key] = append(want, waiting[key]...), nil
		default:
			p.dlq("discard", "--key", key, "--execute").printed(t, fmt.Sprintf("Discarded: %d\\.", len(waiting[key])))
			waiting[key] = nil
		}
	}
	got := p.Values(names.Redrive(p.name, "main"))
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) || len(want) == total {
		t.Errorf("of %d letters, %q were sent, want %q", total, got, want)
	}
}

func TestADiscardAndARedriveThatOverlapDoNotBothTakeALetter(t *testing.T) {
	redrive, discard := []string{"redrive", "--key=key0"}, []string{"discard", "--execute"}
	for fate, commands := range map[string][2][]string{"discarded": {redrive, discard}, "redriven": {discard, redrive}} {
		t.Run(fate, func(t *testing.T) {
			p := newPatient(t, 1)
			p.feed(p.input, 0, "bad")
			p.expect()
			link := p.Proxy()
			stalled, result := link.Inject(proxy.Rule{Key: kmsg.EndTxn, Action: proxy.HoldRequest()}), make(chan invocation, 1)
			go func() {
				result <- invoke(t.Context(), nil, "dlq", commands[0][0], p.name, commands[0][1], "--brokers", link.Addr())
			}()
			kafkatest.Receive(t, "the first command's stall", stalled.Struck())
			p.dlq(commands[1][0], commands[1][1]).printed(t, ": 1")
			stalled.Release()
			kafkatest.Receive(t, "the first command", result).failedWith(t, "has taken over")
			p.redrive().printed(t, "Sent back: 0")
			p.dlq("list", "--all").printed(t, "0@0 +"+fate)
			p.cured.Store(true)
			p.expect(map[string][]string{"redriven": {"bad:1"}}[fate]...)
		})
	}
}

func TestALetterFromBehindAReKeyNamesItsOriginAndCanBeMended(t *testing.T) {
	p := newPatient(t, 2)
	p.rekey = true
	var calls []processor.Record[string, string]
	p.observe = func(_ *processor.Job, s *processor.Stream[string, string]) {
		s.Handle(func(_ context.Context, _ *processor.Tx, r processor.Record[string, string]) error {
			calls = append(calls, r)
			return nil
		})
	}
	p.feed(p.input, 1, "a", "bad")
	p.expect("a:1")
	p.dlq("list").printed(t, `late +`+p.input+`\[1\]@1 +key1`)
	p.redrive("--id=0@0", "--value=bad again").printed(t, "Sent back: 1")
	p.redrive("--id=0@0", "--value=other").failedWith(t, "already redriven")
	p.expect()
	p.dlq("list").printed(t, `late +`+p.input+`\[1\]@1 \(mended\) +key1`)
	p.redrive("--id", p.letterID(), "--value=good").printed(t, "Sent back: 1")
	p.expect("good:2")
	if failed, mended := calls[1], calls[len(calls)-1]; !mended.Timestamp.Equal(failed.Timestamp) || mended.Headers != nil || failed.Headers != nil {
		t.Errorf("it failed as %+v, and came back as %+v", failed, mended)
	}
}

func TestAMendedValueThatDoesNotDecodeStopsNothing(t *testing.T) {
	p := newPatient(t, 1)
	p.observe = func(_ *processor.Job, s *processor.Stream[string, string]) {
		numbers := processor.Map(s, func(context.Context, *processor.Tx, processor.Record[string, string]) (int64, error) { return 1, nil })
		processor.Rekey(numbers, "numbers", codec.String, codec.Int64, func(r processor.Record[string, int64]) string { return r.Key }).
			Handle(func(context.Context, *processor.Tx, processor.Record[string, int64]) error {
				return processor.Reject(nil)
			})
	}
	p.feed(p.input, 0, "a")
	p.expect("a:1")
	p.redrive("--id=0@0", "--value=one").succeeded(t)
	p.expect()
	p.dlq("list").printed(t, "its mended value: decoding its value")
}

func TestAMendedValueIsReadAsEditorsSaveIt(t *testing.T) {
	for saved, want := range map[string]string{
		"é\nb": "é\nb", "\ufeffé\r\nb\r\n\r\n": "é\nb", "é\rb\r": "é\nb", "\xff\xfe\xe9\x00\r\x00\n\x00b\x00": "é\nb",
	} {
		if got, err := readMended("-", strings.NewReader(saved), false); string(got) != want || err != nil {
			t.Errorf("%q is read as %q, %v", saved, got, err)
		}
		if got, err := readMended("-", strings.NewReader(saved), true); string(got) != saved || err != nil {
			t.Errorf("%q is read raw as %q, %v", saved, got, err)
		}
	}
}

func TestDlqRefusesBadInputAndChangesNothing(t *testing.T) {
	p := newPatient(t, 1)
	p.feed(p.input, 0, "bad")
	p.expect()
	p.Produce(names.DeadLetters(p.name), kafkatest.Record("k", "junk"))
	latin := filepath.Join(t.TempDir(), "latin")
	if err := os.WriteFile(latin, []byte("caf\xe9"), 0o600); err != nil {
		t.Fatal(err)
	}
	for flags, want := range map[string]string{
		"--error=": "is empty", "--id=": "no letter's id", "--id=17": "no letter's id", "--id=0@-1": "no letter's id",
		"--id=0@0,0@99": "no letter 0@99", "--id=0@0,5@0": "no letter 5@0", "--since=yesterday": "an age such as", "--until=2026-01-31": "with its zone",
		"--since=1h --until=2h": "before --until", "--key=a --key=b": "only once", "--key-base64=?": "base64", "--key=a --key-base64=YQ==": "key-base64",
	} {
		p.redrive(strings.Fields(flags)...).failedWith(t, want)
		p.dlq("discard", append(strings.Fields(flags), "--execute")...).failedWith(t, want)
	}
	for flags, want := range map[string]string{
		"--value=x": "one letter", "--value=x --id=0@0,0@0": "one letter", "--id=0@0 --value=": "is empty", "--raw": "--value-file",
		"--id=0@0 --value-file=" + latin: "not UTF-8", "--id=0@0 --value-file=" + latin + ".gone": "latin.gone",
		"--id=0@0 --value=x --key=other": "other conditions", "--id=0@0," + p.letterID(): "not redrivable",
	} {
		p.redrive(strings.Fields(flags)...).failedWith(t, want)
	}
	p.dlq("list").printed(t, "0@0 +waiting", "unreadable")
	if p.describe(p.name+"-dlq-progress").Name != "" {
		t.Error("a topic was created")
	}
	p.dlq("discard", "--error=not a dead letter", "--execute").printed(t, "Discarded: 1")
	p.redrive().printed(t, "Sent back: 1. Not redrivable: 0")
}
