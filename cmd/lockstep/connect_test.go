package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/kafkatest"
)

// An invocation is the outcome of a command that ran in this process.
type invocation struct {
	output, messages string
	err              error
}

func invoke(ctx context.Context, stdin io.Reader, args ...string) invocation {
	var output, messages bytes.Buffer
	root := rootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(&output)
	root.SetErr(&messages)
	err := root.ExecuteContext(ctx)
	return invocation{output.String(), messages.String(), err}
}

func (i invocation) succeeded(t *testing.T) invocation {
	t.Helper()
	if i.err != nil {
		t.Fatalf("the command failed: %v\n%s", i.err, i.messages)
	}
	return i
}

func (i invocation) failedWith(t *testing.T, want string) {
	t.Helper()
	if line := fmt.Sprint(i.err); !strings.Contains(line, want) || strings.Contains(line, "\n") {
		t.Errorf("the error is %q, want one line with %q", line, want)
	}
}

func TestAFlagOverridesTheEnvironment(t *testing.T) {
	c := kafkatest.Start(t)
	topic := c.Topic("empty", 1)
	t.Setenv("LOCKSTEP_BROKERS", c.Addr())
	invoke(c.Context(), nil, "consume", topic, "--until-end").succeeded(t)

	closed := c.Proxy()
	closed.Close()
	invoke(c.Context(), nil, "consume", topic, "--until-end", "--brokers", closed.Addr()).failedWith(t, "cannot reach a broker")

	t.Setenv("LOCKSTEP_TLS", "maybe")
	invoke(c.Context(), nil, "consume", topic, "--until-end").failedWith(t, `LOCKSTEP_TLS="maybe"`)
}

func TestVersionNamesTheBuild(t *testing.T) {
	if got := invoke(t.Context(), nil, "version").succeeded(t).output; !strings.HasPrefix(got, "lockstep ") || !strings.Contains(got, runtime.Version()) {
		t.Errorf("printed %q", got)
	}
}
