package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestDevServesUntilInterruptedAndLeavesNoData(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	t.Setenv("TMP", temp)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	printed, out := io.Pipe()
	root := rootCommand()
	root.SetOut(out)
	root.SetArgs([]string{"dev", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"})
	go func() { out.CloseWithError(root.ExecuteContext(ctx)) }()

	var metrics, addr string
	if _, err := fmt.Fscanf(printed, "Metrics at %s\nKafka broker listening on %s\n", &metrics, &addr); err != nil {
		t.Fatal(err)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(addr))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).CreateTopic(ctx, 1, -1, nil, "t"); err != nil {
		t.Fatal(err)
	}
	resp, err := http.Get(metrics)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if page, err := io.ReadAll(resp.Body); !strings.Contains(string(page), `lockstep_broker_groups{state="Stable"} 0`) {
		t.Errorf("metrics: %v\n%s", err, page)
	}
	if kept, err := os.ReadDir(temp); len(kept) != 1 {
		t.Errorf("while running, the temporary directory holds %v, %v", kept, err)
	}

	interrupt()
	if _, err := io.ReadAll(printed); err != nil {
		t.Errorf("after an interrupt: %v", err)
	}
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
