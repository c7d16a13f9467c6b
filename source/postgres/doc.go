// Package postgres follows PostgreSQL tables into Kafka topics, exactly once, by logical replication.
//
// A [Table] names a table, its topic and the Go types of its keys and rows. [Source] writes the topics: first each
// row as it is, and then every change. [Table.View] reads one as a view.
//
// The source is one task, which one worker runs while the others stand by. It commits its position in the same Kafka
// transaction as its records, and tells PostgreSQL of a position only after that. A snapshot that is interrupted goes on
// where it was. A database transaction is in one Kafka transaction if it takes no more than an eighth of the source's
// Config.Memory, or 32 MiB if that is less.
//
// A database that is down is retried. A slot that was lost or moved, a wrong setting and a missing privilege stop the
// source, with the remedy. Its slot holds PostgreSQL's log back while it does not run: see docs/postgres-source.md.
package postgres
