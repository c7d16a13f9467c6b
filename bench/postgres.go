package main

import (
	"context"
	"errors"
	"net"
	"os/exec"
	"strconv"
)

const postgresScript = "scripts/postgres.sh"

// withPostgres calls use with the URL of a new server, which it then removes.
func withPostgres(ctx context.Context, use func(url string) error) error {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	free.Close()
	port := strconv.Itoa(free.Addr().(*net.TCPAddr).Port)
	url, err := capture(exec.CommandContext(ctx, postgresScript, "start", "bench-"+port, port))
	if err != nil {
		return err
	}
	err = use(url)
	_, stopping := capture(exec.Command(postgresScript, "stop", "bench-"+port))
	return errors.Join(err, stopping)
}
