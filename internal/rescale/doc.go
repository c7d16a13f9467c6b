// Package rescale turns a [cut.Cut] into a new generation of a job's topics, with the partition counts that the job
// has now. It talks to no broker: the commands and processortest each bring their own [Cluster].
//
// [New] decides and checks. [Move.Write] then writes state and waiting records, and [Move.Commits] gives the commit
// records with which the job switches to them. A stage whose count stays is copied, so a restore is a rescale too.
//
// # Which task gets what
//
// Keys are placed by a hash modulo the count. So a new task gets keys only from the old ones whose numbers equal its
// own modulo the greatest common divisor of the two counts. Those are its sources.
//
// # Event time
//
// A task's sources may have come to different times. The new task goes on from the least of those, so that it closes
// nothing early. But a record must not reopen what a source that was further has closed. So each record that was
// waiting takes along the mark of the task that had its key, and later ones have at least the greatest mark of all sources.
package rescale
