// Package task runs one partition of one stage: it picks the next record or timer, calls the user's code, and piles
// up the finished work. It knows nothing of types, brokers or groups, so that the worker and the test driver run
// the same code.
//
// One call is all or nothing. Its writes and outputs are staged, and become finished work together with the input
// offset after it, or not at all. [Task.Seal] takes the finished work, up to a call's boundary, without waiting for
// the call in progress. Everything in a [Task] is volatile: after a commit that did not succeed, drop it.
//
// Slow calls run beside the task and touch none of its state. Their results come back as ordinary calls: ahead.go
// explains reads, and outbox.go effects.
//
// A few calls are timed (sample.go), and a job may have all of them traced (trace.go).
//
// Step, SetEnd, Done, Wait, Drained and Trim belong to one goroutine. Seal, Committed, Halt and the methods that say so
// may be called by others.
//
// Times are Unix milliseconds.
package task
