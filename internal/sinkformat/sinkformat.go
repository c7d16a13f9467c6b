// Package sinkformat names what a sink keeps in Kafka beside what a job does, for its workers and for `lockstep reset`.
package sinkformat

// The settings of a sink's commit record.
const (
	// Setting holds one of the formats, each of which ends in its version.
	Setting  = "sink"
	Store    = "store/1"
	Database = "database/1"

	// Receipt holds, in base64, a store's receipt that may not have been published.
	Receipt = "receipt"
)
