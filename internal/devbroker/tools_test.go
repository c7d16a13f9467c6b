package devbroker

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
)

func needTools(t *testing.T) {
	if os.Getenv("LOCKSTEP_TEST_TOOLS") != "1" {
		t.Skip("needs Java, Maven and kcat: set LOCKSTEP_TEST_TOOLS=1")
	}
}

// java returns the command line that runs a class or source file with Kafka's jars.
func java(t *testing.T, args ...string) []string {
	lib, err := exec.Command("../../scripts/kafka.sh", "lib").Output()
	must(t, err)
	jars := filepath.Join(strings.TrimSpace(string(lib)), "*")
	return append([]string{"java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", jars}, args...)
}

// launch starts a program, which is killed when the test ends at the latest. stop signals it and returns its output.
func launch(t *testing.T, args ...string) (stop func(os.Signal) string) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(bounded(t), args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	must(t, cmd.Start())
	wait := sync.OnceValue(cmd.Wait)
	t.Cleanup(func() {
		if err := wait(); t.Failed() {
			t.Logf("%s: %v\n%s", args, err, &stderr)
		}
	})
	return func(s os.Signal) string {
		must(t, cmd.Process.Signal(s))
		_ = wait() // a signal is an error
		return stdout.String()
	}
}

func awaitOffsets(t *testing.T, addr, group string, total int64) {
	admin := kadm.NewClient(client(t, addr))
	eventually(t, "the offsets of "+group, func() bool {
		offsets, _ := admin.FetchOffsets(t.Context(), group)
		var sum int64
		for _, o := range offsets["in"] {
			sum += o.At
		}
		return sum == total
	})
}

// shareAGroup runs two consumers of group g, the second of which arrives late and outlives the first.
func shareAGroup(t *testing.T, addr string, consumer []string, whileBothRun func()) {
	fill(t, addr, "in", 100)
	first := launch(t, consumer...)
	awaitShares(t, addr, "g", 4)
	awaitOffsets(t, addr, "g", 100)
	second := launch(t, consumer...)
	awaitShares(t, addr, "g", 2, 2)
	whileBothRun()
	printed := first(os.Interrupt)
	awaitShares(t, addr, "g", 4)
	if printed += second(os.Interrupt); len(strings.Fields(printed)) != 100 {
		t.Errorf("want 100 records, got:\n%s", printed)
	}
}

func TestKcatRebalances(t *testing.T) {
	needTools(t)
	for _, strategy := range []string{"range", "cooperative-sticky"} {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			addr := start(t, Config{}).Addr()
			shareAGroup(t, addr, []string{
				"kcat", "-b", addr, "-X", "partition.assignment.strategy=" + strategy, "-X", "auto.offset.reset=earliest",
				"-X", "heartbeat.interval.ms=100", "-X", "auto.commit.interval.ms=100", "-G", "g", "in",
			}, func() {})
		})
	}
}

func TestKcatProduces(t *testing.T) {
	needTools(t)
	addr := start(t, Config{}).Addr()
	fill(t, addr, "in", 0)
	cmd := exec.CommandContext(bounded(t), "kcat", "-b", addr, "-P", "-t", "in", "-z", "lz4", "-X", "transactional.id=kcat")
	cmd.Stdin = strings.NewReader("0\n1\n2\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	expectOnce(t, addr, "in", 3)
}

func TestJavaConsoleConsumerAndGroupTool(t *testing.T) {
	needTools(t)
	addr := start(t, Config{}).Addr()
	groupTool := func(want string, args ...string) {
		line := append(java(t, "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand", "--bootstrap-server", addr), args...)
		if out, err := exec.CommandContext(bounded(t), line[0], line[1:]...).CombinedOutput(); err != nil || !regexp.MustCompile(want).Match(out) {
			t.Errorf("%s: %v, want %s in:\n%s", args, err, want, out)
		}
	}
	shareAGroup(t, addr, java(t, "org.apache.kafka.tools.consumer.ConsoleConsumer", "--bootstrap-server", addr, "--topic", "in", "--group", "g",
		"--from-beginning", "--command-property", "heartbeat.interval.ms=100", "--command-property", "auto.commit.interval.ms=100",
	), func() { groupTool(`(g +in +\d +\d+ +\d+ +0 +console-consumer-.*\n){4}`, "--describe", "--group", "g") })
	groupTool(`g +Empty`, "--list", "--state")
	groupTool(`(?s)(g +in +\d +0\s.*){4}`, "--reset-offsets", "--to-earliest", "--all-topics", "--execute", "--group", "g")
	groupTool(`was successful`, "--delete", "--group", "g")
}

func TestKafkaStreamsCountsExactlyOnceAcrossACrash(t *testing.T) {
	needTools(t)
	addr := start(t, Config{OnDisk: true}).Addr()
	fill(t, addr, "in", 1000)
	fill(t, addr, "out", 0)
	stop := launch(t, java(t, "testdata/Count.java", addr, t.TempDir())...)
	expectOnce(t, addr, "out", 1000)
	produceNumbers(t, addr, "in", 1000, 20_000)
	admin := kadm.NewClient(client(t, addr))
	eventually(t, "more output", func() bool {
		ends, _ := admin.ListEndOffsets(t.Context(), "out")
		return ends["out"][0].Offset+ends["out"][1].Offset+ends["out"][2].Offset+ends["out"][3].Offset > 2000
	})
	stop(os.Kill)
	produceNumbers(t, addr, "in", 20_000, 21_000)
	launch(t, java(t, "testdata/Count.java", addr, t.TempDir())...)
	expectOnce(t, addr, "out", 21_000)
}
