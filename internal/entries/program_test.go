package entries_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest/proxy"
	"github.com/lockstep-streams/lockstep/processor"
)

// childVariable makes the test binary the bank's own program.
const childVariable = "ENTRIES_RUN_BANK"

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		var b bank
		flag.StringVar(&b.input, "input", "", "")
		flag.StringVar(&b.output, "output", "", "")
		processor.Main(b.build)
	}
	// These tests mostly wait, so more of them than there are cores can run at once.
	if err := flag.Set("test.parallel", "10"); err != nil {
		panic(err)
	}
	m.Run()
}

// program starts the bank's program, with the given standard input.
func (b *bank) program(stdin string, args ...string) (p *kafkatest.Process, stdout *strings.Builder) {
	self, err := os.Executable()
	if err != nil {
		b.t.Fatal(err)
	}
	flags := []string{"--brokers", b.Addr(), "--job", b.job, "--input", b.input, "--output", b.output, "--state-dir", b.stateDir}
	cmd := exec.Command(self, append(flags, args...)...)
	stdout = new(strings.Builder)
	cmd.Env, cmd.Stdin, cmd.Stdout = []string{childVariable + "=1"}, strings.NewReader(stdin), stdout
	return kafkatest.RunCommand(b.t, cmd), stdout
}

func TestTheCommandLine(t *testing.T) {
	b := newBank(t, 2)
	b.run()
	for _, c := range []struct {
		args     string
		code     int
		out, log string
	}{
		{`--load accounts --file - --partitioner murmur2 --execute`, 0, "Done: 1 added", ""},
		{`--put accounts --key "b" --value {"cents":2} --task 1 --execute`, 0, `"task":1}` + "\nDone: 1 added", ""},
		{`--delete accounts --key "b"`, 0, "Would be: 0 added, 0 changed, 1 deleted", ""},
		{`--dump accounts`, 0, `{"key":"a","value":{"cents":1}`, ""},
		{`--get accounts --key "b"`, 0, `{"key":"b","value":{"cents":2}`, ""},
		{`--get accounts --key "c"`, 1, "", "no entry"},
		{`--load accounts --file missing.jsonl`, 1, "", "missing.jsonl"},
		{`--dead-letters`, 0, "", ""},
		{`--redrive 0@0`, 1, "", "either --value or --file"},
		{`--put accounts --key "b"`, 2, "", "--put needs --value"},
		{`--dump accounts --execute`, 2, "", "does not take --execute"},
		{`--delete accounts --key "b" --task -1`, 2, "", "use a partition's number"},
		{`--load accounts --file - --partitioner md5`, 2, "", "use one of"},
	} {
		p, out := b.program(`{"key":"a","value":{"cents":1}}`, strings.Fields(c.args)...)
		code := p.Wait()
		if code != c.code || !strings.Contains(out.String(), c.out) || c.out == "" && out.Len() > 0 || !strings.Contains(p.Log(), c.log) {
			t.Errorf("%s exits with %d, prints %q and logs %q", c.args, code, out, p.Log())
		}
	}
}

func TestALoadThatIsKilledTakesEffectWhollyOrNotAtAll(t *testing.T) {
	b := newBank(t, 3)
	keys := named("a", 20)
	b.pay(0, keys...)
	b.run()
	file := func(cents int) (lines string) {
		for _, key := range keys {
			lines += fmt.Sprintf(`{"key":%q,"value":{"cents":%d}}`+"\n", key, cents)
		}
		return lines
	}
	kill := func(cents int, at proxy.Action) {
		through := b.Proxy()
		fault := through.Inject(proxy.Rule{Key: kmsg.EndTxn, Action: at})
		p, _ := b.program(file(cents), "--load", "accounts", "--file", "-", "--execute", "--brokers", through.Addr())
		kafkatest.Receive(t, "the end of the transaction", fault.Struck())
		p.Kill()
	}
	kill(5, proxy.HoldRequest())
	b.load(execute("accounts"), file(5)).says("Done: 0 added, 20 changed, 0 deleted.")
	kill(7, proxy.HoldReply())
	b.load(execute("accounts"), file(7)).is("Nothing to do: 0 added, 0 changed, 0 deleted, 20 already so.")
	b.pay(0, "a00", "a19")
	b.runGives("a00=8", "a19=8")
}
