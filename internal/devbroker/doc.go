// Package devbroker is the embedded Kafka broker behind `lockstep dev`, the demo and the default tests.
//
// Clients talk to a front. It answers group and offset requests from Lockstep's own coordinator, keeps
// producer epochs and transaction timeouts, and passes the rest to kfake, which holds the log.
//
// It guarantees:
//   - Each connection's requests are answered one at a time, in order.
//   - A malformed, unknown or oversized request closes its connection and affects no other.
//   - A fenced producer stays fenced, and a transaction's offsets share the fate of its records.
//   - After [Broker.Close], no connection or file of the broker is left.
//
// It is not durable, replicated or secured, and it neither compacts nor expires records.
// A Broker is safe for concurrent use.
package devbroker
