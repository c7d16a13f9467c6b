package tracing_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
)

// exporter speaks to a Jaeger that is older than OTLP. It is no longer maintained, so go.mod does not name it.
const exporter = "go.opentelemetry.io/otel/exporters/jaeger@v1.17.0"

func output(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var messages strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, &messages
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &messages)
	}
	return strings.TrimSpace(string(out))
}

// buildShop compiles testdata/shop with a copy of go.mod that also has the exporter.
func buildShop(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile("../../" + name)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), content, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	modfile, executable := "-modfile="+filepath.Join(dir, "go.mod"), filepath.Join(dir, "shop.exe")
	output(t, ".", "go", "get", modfile, exporter)
	output(t, ".", "go", "build", modfile, "-buildvcs=false", "-ldflags=-w", "-o", executable, "./testdata/shop")
	return executable
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// startJaeger returns the URL that takes spans, and that under which traces are found. All its ports are on loopback.
func startJaeger(t *testing.T) (collector, traces string) {
	collector, query := freeAddress(t), freeAddress(t)
	cmd := exec.Command(output(t, ".", "../../scripts/jaeger.sh"),
		"--collector.http-server.host-port="+collector, "--query.http-server.host-port="+query,
		"--collector.grpc-server.host-port="+freeAddress(t), "--query.grpc-server.host-port="+freeAddress(t))
	for _, unused := range []string{
		"admin.http.", "http-server.", "processor.jaeger-binary.server-", "processor.jaeger-compact.server-", "processor.zipkin-compact.server-",
	} {
		cmd.Args = append(cmd.Args, "--"+unused+"host-port=127.0.0.1:0")
	}
	cmd.Env = []string{"JAEGER_DISABLED=true"} // It would send spans of its own to its default port.
	kafkatest.RunCommand(t, cmd).AwaitLog(`"status":"ready"`)
	return "http://" + collector + "/api/traces", "http://" + query + "/api/traces/"
}

type jaegerSpan struct {
	SpanID, OperationName string
	References            []struct{ RefType, SpanID string }
	Tags                  []struct {
		Key   string
		Value json.RawMessage
	}
}

// describe gives the span's name, outcome and references.
func (s jaegerSpan) describe(all []jaegerSpan) string {
	words := []string{s.OperationName}
	for _, tag := range s.Tags {
		if tag.Key == "lockstep.outcome" {
			words = append(words, string(tag.Value))
		}
	}
	var references []string
	for _, ref := range s.References {
		name := ref.SpanID
		if i := slices.IndexFunc(all, func(other jaegerSpan) bool { return other.SpanID == ref.SpanID }); i >= 0 {
			name = all[i].OperationName
		}
		references = append(references, ref.RefType+" "+name)
	}
	slices.Sort(references)
	return strings.Join(slices.Concat(words, references), ", ")
}

// awaitTrace waits until Jaeger has exactly these spans, beside those of commits.
func awaitTrace(t *testing.T, url string, want ...string) (spans []jaegerSpan) {
	t.Helper()
	slices.Sort(want)
	kafkatest.Eventually(t, kafkatest.Timeout, func() error {
		response, err := http.Get(url)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		var answer struct {
			Data []struct{ Spans []jaegerSpan }
		}
		if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || len(answer.Data) != 1 {
			return fmt.Errorf("there is no trace yet: status %d", response.StatusCode)
		}
		spans = answer.Data[0].Spans
		var got []string
		for _, s := range spans {
			if s.OperationName != "commit" {
				got = append(got, s.describe(spans))
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("the spans are:\n%s", strings.Join(got, "\n"))
		}
		return nil
	})
	return spans
}

func TestJaegerShowsOneTraceAcrossAReKeyAnEffectAndACrash(t *testing.T) {
	if os.Getenv("LOCKSTEP_TEST_TOOLS") != "1" {
		t.Skip("needs Jaeger: set LOCKSTEP_TEST_TOOLS=1")
	}
	t.Parallel()
	shop, c := buildShop(t), kafkatest.Start(t)
	collector, traces := startJaeger(t)
	orders, receipts := c.Topic("orders", 2), c.Topic("receipts", 1)
	c.Produce(orders, &kgo.Record{Key: []byte("order"), Value: []byte("card"), Headers: traceparent(1, true)})
	worker := c.Worker(shop, "--job", c.Name("shop"), "--input", orders, "--output", receipts, "--collector", collector, "--hang", "--send-every=50ms")
	want := []string{
		`process ` + orders + `, "committed", CHILD_OF ` + producerSpan + `, FOLLOWS_FROM commit`,
		`call price, CHILD_OF process ` + orders,
		`process cards, "committed", CHILD_OF process ` + orders + `, FOLLOWS_FROM commit`,
	}
	awaitTrace(t, traces+traceID(1), want...)

	// The second process sends its spans only because it is about to exit.
	if code := worker.Restart("--hang=false", "--send-every=1h", "--until-end").Wait(); code != 0 {
		t.Fatalf("the job exited with %d", code)
	}
	spans := awaitTrace(t, traces+traceID(1), append(want,
		`call charge, CHILD_OF process cards`,
		`result charge, "committed", CHILD_OF process cards, FOLLOWS_FROM commit`,
	)...)
	result := spans[slices.IndexFunc(spans, func(s jaegerSpan) bool { return s.OperationName == "result charge" })]
	if out := c.Read(receipts); len(out) != 1 || fmt.Sprintf("%s", out[0].Headers) != "[{traceparent 00-"+traceID(1)+"-"+result.SpanID+"-01}]" {
		t.Errorf("the output is %+v, and the last span %s", out, result.SpanID)
	}
}
