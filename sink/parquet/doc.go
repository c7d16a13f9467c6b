// Package parquet lands a topic's committed records in Parquet files, in a folder or an S3-compatible store, exactly once.
//
// Whoever lists **/*.parquet sees whole files, and each record at most once. A file is first staged under _lockstep,
// by another name. Then its name and the partition's offset commit in one fenced Kafka transaction, and only then is
// it moved into sight. A worker that has lost its partition cannot commit, so what it has staged is never shown.
// Workers share the partitions as those of any sink do: see package sink.
//
// # Columns
//
// Each exported field of the row's struct is a column, named by its parquet tag, or its json tag, or else in lower case.
//
//	bool, integers, floats, string   the same
//	[]byte, [N]byte, uuid.UUID       binary, fixed-length binary, UUID
//	json.RawMessage                  JSON
//	time.Time                        a timestamp in microseconds; with the option millis, nanos or date, that
//	encoding.TextMarshaler           a string, unless it is a struct with exported fields
//	`parquet:"name,decimal(9,2)"`    a decimal, from a string, a float, a big.Rat or a TextMarshaler
//	struct, slice, array, map        a group, a list, a list, a map
//
// A nil pointer, slice or map is null. A value that its column cannot hold exactly makes a bad record, as does one that
// does not decode or that the function fails or panics on. That stops the sink or, with Config.DeadLetterErrors,
// becomes a dead letter. A type that has no column stops the sink at its start.
//
// The functions may run more than once for a record, and for different partitions at the same time.
package parquet
