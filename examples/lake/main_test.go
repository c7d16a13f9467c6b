package main

import (
	"fmt"
	"slices"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/laketest"
	"github.com/lockstep-streams/lockstep/internal/testing/pgtest"
)

func TestTheLakeHasTheJoinThatPostgresComputes(t *testing.T) {
	db, duck := pgtest.Start(t).Database(t), laketest.StartDuckDB(t, nil)
	t.Setenv("LOCKSTEP_TEST_BROKERS", "") // The names of the topics are fixed, so it needs a broker of its own.
	cluster, program := kafkatest.Start(t), kafkatest.BuildAsReleased(t, ".")
	cluster.CreateTopic("sales", 2)
	lake := "file://" + t.TempDir()
	t.Setenv("DATABASE", db.URL)
	t.Setenv("LAKE", lake)

	var earlier []string
	for _, changes := range []string{
		`CREATE TABLE customers (id bigint PRIMARY KEY, country text NOT NULL);
		CREATE TABLE orders (id bigint PRIMARY KEY, customer bigint, cents bigint NOT NULL);
		INSERT INTO customers SELECT n, 'C' || n % 3 FROM generate_series(1, 8) n;
		INSERT INTO orders SELECT n, nullif(n % 10, 0), n * 100 FROM generate_series(1, 200) n`,

		`UPDATE customers SET country = 'AT' WHERE id = 1; DELETE FROM customers WHERE id = 2; UPDATE customers SET id = 9 WHERE id = 3;
		UPDATE orders SET customer = 4 WHERE id % 7 = 0; UPDATE orders SET id = -id WHERE id % 11 = 0; DELETE FROM orders WHERE id % 13 = 0`,
	} {
		if _, err := db.Connect().Exec(t.Context(), changes); err != nil {
			t.Fatal(err)
		}
		if code := cluster.Worker(program, "--plan").Wait(); code != 0 { // The first time, the source's topics do not exist.
			t.Fatalf("--plan exited with %d", code)
		}
		if code := cluster.Worker(program, "--until-end").Wait(); code != 0 {
			t.Fatalf("lake exited with %d", code)
		}
		want := db.Query(`SELECT concat_ws('|', o.id, country, cents) FROM orders o JOIN customers c ON c.id = customer ORDER BY o.id`)
		got, err := duck.Query(fmt.Sprintf(`SELECT id, country, cents FROM %s QUALIFY version = max(version) OVER (PARTITION BY id) AND NOT deleted ORDER BY id::int`,
			laketest.Glob(lake, "**/*.parquet")))
		if err != nil || !slices.Equal(got, want) || slices.Equal(got, earlier) {
			t.Fatalf("the lake has\n%q, and PostgreSQL\n%q: %v", got, want, err)
		}
		earlier = got
	}
}
