// Package runner is the worker of every sink: its group, drain, failover, metrics, probes, dead letters and plan.
//
// To the rest of Lockstep a sink is a job with the one stage "sink", and a task for each partition of its topic. Its
// journal is that stage's changelog, in a job's format, which is how `lockstep dlq` and `lockstep reset` know it.
//
// There are two kinds of destination.
//
//   - A [Database] has transactions, and keeps the offset inside them. The journal only lists the records that were
//     set aside, and exists once there is one. A letter commits before the database moves past its record, and a
//     record that the journal lists is never landed, so each record is either a row or a letter.
//   - A [Store] has none. Records are staged where no reader looks. Then the offset, the letters and a receipt for
//     what was staged commit in one fenced Kafka transaction. Only then is the receipt published, which a successor
//     does again if the journal does not say that it was done.
//
// After any failure a task forgets all that it knows, and takes its partition over again.
package runner
