// Package coordinator makes a job's workers one Kafka group and decides which of them runs which task.
//
// It speaks the classic group protocol, as a static member with protocol type "consumer". [Assign] is the
// leader's decision and [Machine] is one member's part of the protocol. Both are pure: no clock, no I/O and no
// goroutine. [Member] drives a Machine against a broker.
//
// # Guarantees
//
// A [View] is a generation together with its assignment. The broker checks a commit's generation but never who
// owns a partition, so ownership is an unbroken chain: a task keeps its [Tenure] only through consecutive
// generations, under one member id, each entered by an answered join that claimed it. While a tenure lasts, no
// other member can commit the task. A task that is assigned again after a break has a new tenure.
//
// A move takes two rounds. In the first the owner is told to give the task up; in the second, once it no
// longer claims it, the task is granted. Tasks that do not move never stop, and a join waits for nothing.
//
// # The caller's duties
//
// Commit a task only under a view that lists it with the tenure under which the work was done. Drop all that is
// held in memory for a task whose tenure ended. Release a revoked task once its work is committed. Ask for
// a round when a warming copy is warm and the last report did not say so. Reconcile against the whole of each
// view: views may be skipped.
//
// # Concurrency
//
// A Member's methods may be called from any goroutine. A Machine is not safe for concurrent use.
package coordinator
