// Package repair is the operator's way out of a job's stops: it moves offsets, drops state, sends dead letters back,
// and shows and fences transactions. It knows a job only by what the job has stored in Kafka.
//
// # Guarantees
//
// A reset is the only member of the job's group, so no worker runs beside it, and a second reset displaces it. One
// that keeps state is a single transaction. One that drops state first makes every worker refuse to start, and lifts
// that in its last step: wherever it is interrupted, it can be run again, and nothing runs on half of it.
//
// A redrive commits the letters together with a note of its progress, and a discard only a note, under one transactional
// id per job. So each letter is sent or discarded once, however runs are interrupted or overlap.
//
// A [Job] belongs to one goroutine.
package repair
