// Package postgres lands a topic's committed records in PostgreSQL, exactly once.
//
// Each batch of statements commits in one SQL transaction with its partition's next offset, in the table
// lockstep_offsets. So the database alone says how far the sink is, and after any failure the sink asks it.
//
// Workers share the partitions as those of any sink do: see package sink. Whoever takes a partition over writes a new
// token into its row, and every transaction begins by checking the token and the offset. A worker that was frozen or
// cut off therefore writes nothing, and if it froze inside a transaction, its successor ends that session.
//
// A database that is down is retried. Records lost to retention and a re-created topic stop the sink, with the SQL
// that resolves it. A bad record is one that does not decode, that the function fails or panics on, or whose values
// the database refuses or would round. It stops the sink or, with Config.DeadLetterErrors, becomes a dead letter, in
// Kafka and in the table lockstep_dead_letters. processor.Reject and processor.Retry mean what they do in a handler.
//
// The function that makes statements may run more than once for a record, and for different partitions at the same time.
package postgres
