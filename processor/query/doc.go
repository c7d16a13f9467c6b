// Package query reads a running job's tables from outside the job.
//
// A table answers only if the job called Expose on it. Any worker can be asked: it passes the query on to the
// workers that hold the keys.
//
// # Guarantees
//
// An answer holds committed data only. By default it is also fresh: it includes every commit that the brokers showed
// for the task when the query arrived. A fresh read costs a round trip to the brokers, and waits while its task has no
// owner. A [Table.Stale] read needs neither brokers nor an owner, and may be older than an answer before it.
//
// A range is not a snapshot: each entry is as of some moment while the range was read.
//
// # The caller's duties
//
// Use the job's own codecs. [Table.Get] looks in the partition to which Kafka's default partitioner sends the encoded
// key, so it is for tables that are keyed like their stage's input. Ranges look in every partition.
//
// A Table is safe for concurrent use.
package query
