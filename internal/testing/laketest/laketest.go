// Package laketest gives tests an S3 server of their own, from scripts/s3.sh, and DuckDB to judge Parquet files.
// It skips them unless LOCKSTEP_TEST_TOOLS is 1.
package laketest

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
)

// S3 is a server with the bucket "lake". It ends with its test.
type S3 struct {
	Endpoint, Key, Secret string
}

// StartS3 also points the AWS variables of the test, and of the programs that it starts, at the server.
func StartS3(t *testing.T) *S3 {
	t.Helper()
	needTools(t)
	port := strconv.Itoa(kafkatest.ReservePorts(t, 8))
	t.Cleanup(func() { script(t, "s3.sh", "stop", "test-"+port) })
	settings := map[string]string{"AWS_SESSION_TOKEN": "", "AWS_ENDPOINT_URL_S3": "", "AWS_EC2_METADATA_DISABLED": "true"}
	for line := range strings.FieldsSeq(script(t, "s3.sh", "start", "test-"+port, port)) {
		name, value, _ := strings.Cut(line, "=")
		settings[name] = value
	}
	for name, value := range settings {
		t.Setenv(name, value)
	}
	return &S3{settings["AWS_ENDPOINT_URL"], settings["AWS_ACCESS_KEY_ID"], settings["AWS_SECRET_ACCESS_KEY"]}
}

func needTools(t *testing.T) {
	t.Helper()
	if os.Getenv("LOCKSTEP_TEST_TOOLS") != "1" {
		t.Skip("needs DuckDB or SeaweedFS: set LOCKSTEP_TEST_TOOLS=1")
	}
}

func script(t *testing.T, name string, args ...string) string {
	t.Helper()
	_, here, _, _ := runtime.Caller(0)
	var messages bytes.Buffer
	cmd := exec.Command(filepath.Join(filepath.Dir(here), "..", "..", "..", "scripts", name), args...)
	cmd.Stderr = &messages
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", name, args[0], err, &messages)
	}
	return strings.TrimSpace(string(out))
}

//go:embed duck.py
var duckProgram string

// DuckDB is a database in memory that ends with its test. It is safe for concurrent use.
type DuckDB struct {
	mu      sync.Mutex
	queries *json.Encoder
	answers *json.Decoder
}

// StartDuckDB starts one that reads local files and, unless it is nil, the server's.
func StartDuckDB(t *testing.T, server *S3) *DuckDB {
	t.Helper()
	needTools(t)
	cmd := exec.CommandContext(t.Context(), script(t, "judges.sh", "duckdb"), "-c", duckProgram)
	if server != nil {
		cmd.Args = append(cmd.Args, server.Endpoint, server.Key, server.Secret)
	}
	cmd.Stderr = os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return &DuckDB{queries: json.NewEncoder(in), answers: json.NewDecoder(out)}
}

// Query returns each row as the text of its columns, with | between them.
func (d *DuckDB) Query(sql string) ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var answer struct {
		Rows  []string
		Error string
	}
	if err := d.queries.Encode(sql); err != nil {
		return nil, fmt.Errorf("asking DuckDB: %w", err)
	}
	if err := d.answers.Decode(&answer); err != nil {
		return nil, fmt.Errorf("reading DuckDB's answer: %w", err)
	}
	if answer.Error != "" {
		return nil, errors.New(answer.Error)
	}
	return answer.Rows, nil
}

// Glob quotes, for SQL, a pattern under a sink's URL.
func Glob(url, pattern string) string {
	return "'" + strings.ReplaceAll(strings.TrimPrefix(url, "file://")+"/"+pattern, "'", "''") + "'"
}
