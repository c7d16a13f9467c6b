// Package registry is what the codecs for a Confluent Schema Registry share. The codecs are in the packages avro,
// protobuf and json below it, so that a job links only the format that it imports.
//
// They write Confluent's wire format: a zero byte, the schema's id in four bytes, and the value. The registry is
// asked at the first use of each schema, and its answers are kept.
//
// Whatever is not the record's fault is marked by codec.Unavailable, so the job tries the record again and never
// dead-letters it: a registry that is down, slow or refuses the login, and a subject that lacks or rejects the schema.
// A record is at fault if its bytes are malformed, if the registry says that its id does not exist, or if its schema
// is of another format or cannot be read as the job's.
//
// The id is part of the bytes, so a new schema for keys sends each key to another partition and another table row.
package registry
