package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"github.com/lockstep-streams/lockstep/internal/devbroker"
)

func init() { commands = append(commands, devCommand) }

func devCommand() *cobra.Command {
	cfg, metricsAddr := devbroker.Config{OnDisk: true}, ""
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a throwaway Kafka broker for development",
		Long: `Run the embedded Kafka broker until interrupted. It serves topics, transactions and groups to any Kafka client.

It is not durable, replicated or secured. Records are kept in a temporary directory, which is deleted on exit.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			return runDev(cmd.Context(), cfg, metricsAddr, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&cfg.Listen, "listen", "127.0.0.1:9092", "`HOST:PORT` to listen on and advertise; port 0 picks a free one")
	flags.StringVar(&metricsAddr, "http", "", "`HOST:PORT` on which to serve /metrics")
	flags.IntVar(&cfg.TransactionVersion, "transaction-version", 2, "2, or 1 for the protocol of brokers before Kafka 4")
	flags.DurationVar(&cfg.InitialRebalanceDelay, "initial-rebalance-delay", 0, "how long an empty group's first round waits for more members")
	return cmd
}

func runDev(ctx context.Context, cfg devbroker.Config, metricsAddr string, out io.Writer) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	cfg.Registerer = registry
	broker, err := devbroker.Start(cfg)
	if err != nil {
		return err
	}
	defer broker.Close()

	failed := make(chan error, 1)
	if metricsAddr != "" {
		listener, err := net.Listen("tcp", metricsAddr)
		if err != nil {
			return fmt.Errorf("--http: %w", err)
		}
		mux := http.NewServeMux()
		mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
		server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
		defer server.Close()
		go func() { failed <- server.Serve(listener) }()
		fmt.Fprintf(out, "Metrics at http://%s/metrics\n", listener.Addr())
	}
	fmt.Fprintf(out, "Kafka broker listening on %s\nIts data is deleted when it exits. Press Ctrl-C to stop.\n", broker.Addr())
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return fmt.Errorf("--http: %w", err)
	}
}
