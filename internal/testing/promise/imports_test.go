package promise

import (
	"slices"
	"strings"
	"testing"
)

// A rule names part of an import path. A final $ stands for the path's end.
func TestImportRules(t *testing.T) {
	testOnly := []string{
		"internal/devbroker", "coordinator/dev", "coordinator/internal/server", "coordinator/internal/sim", "internal/testing", "/kfake",
	}
	connectors := []string{"jackc/pgx", "twmb/avro", "bufbuild/protocompile", "franz-go/pkg/sr", "spf13/cobra", "go.opentelemetry.io", "parquet-go", "minio-go"}
	above := []string{"lockstep/processor", "internal/worker", "internal/task"}
	coordinator, txn, state := []string{"lockstep/coordinator"}, []string{"lockstep/txn"}, []string{"lockstep/state"}
	forbidden := map[string][]string{
		"coordinator":        slices.Concat(above, txn, state, testOnly),
		"txn":                slices.Concat(above, coordinator, state, testOnly),
		"state":              slices.Concat(above, coordinator, txn, []string{"lockstep/internal", "franz-go"}),
		"internal/task":      slices.Concat([]string{"processor/processortest", "internal/worker"}, coordinator, txn),
		"internal/graph":     slices.Concat([]string{"internal/task", "internal/operator", "internal/worker"}, coordinator, txn),
		"internal/operator":  slices.Concat([]string{"processor/processortest", "internal/worker"}, coordinator, txn),
		"processor/codec":    {"lockstep/internal", "google.golang.org/protobuf"},
		"examples/ledger":    slices.Concat(testOnly, connectors),
		"examples/warehouse": slices.Concat(testOnly, []string{"parquet-go", "minio-go"}),
		"examples/archive":   slices.Concat(testOnly, []string{"jackc/pgx"}),
		"examples/mirror":    slices.Concat(testOnly, []string{"parquet-go", "minio-go"}),
		"examples/counter":   slices.Concat(above, testOnly),
	}
	// The worker's parts, in layers. None may depend on another of its layer, or on one of a layer before it.
	layers := [][]string{
		{"internal/worker", "internal/repair"},
		{"internal/httpapi", "internal/takeover", "internal/preflight", "internal/query", "internal/commit"},
		{"internal/observe"},
		{"internal/restore", "internal/layout", "internal/peers"},
		{"internal/changelog"},
		{"internal/topics"},
		{"internal/brokers"},
		{"internal/fetch"},
		{"internal/network"},
	}
	for i, layer := range layers {
		for _, part := range layer {
			others := slices.DeleteFunc(slices.Concat(layers[:i+1]...), func(other string) bool { return other == part })
			for _, other := range others {
				forbidden[part] = append(forbidden[part], "lockstep/"+other+"$")
			}
			forbidden[part] = slices.Concat(forbidden[part], testOnly, []string{"lockstep/processor$"})
		}
	}
	for _, p := range list(t, "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...") {
		name := strings.TrimPrefix(p[0], module)
		for _, dependency := range p[1:] {
			if slices.ContainsFunc(forbidden[name], func(part string) bool { return strings.Contains(dependency+"$", part) }) {
				t.Errorf("%s must not depend on %s", name, dependency)
			}
		}
		linksAWS := slices.ContainsFunc(p[1:], func(dependency string) bool { return strings.HasPrefix(dependency, "github.com/aws/") })
		if want := name == "login/mskiam" || name == "cmd/lockstep"; linksAWS != want {
			t.Errorf("%s links the AWS SDK: %v, want %v", name, linksAWS, want)
		}
		delete(forbidden, name)
	}
	for name := range forbidden {
		t.Errorf("there is a rule for %s, which does not exist", name)
	}
}
