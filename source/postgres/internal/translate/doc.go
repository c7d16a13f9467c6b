// Package translate turns the rows of snapshots and the messages of the stream into Kafka records, and keeps the
// position that goes with them. It does no I/O.
//
// Whenever [Translator.Cut] is called, the records so far and the position keep the promise of package position.
// A Translator belongs to one goroutine.
package translate
