// Package task runs one partition of one stage: it picks the next record or timer, calls the user's code, and piles
// up the finished work. It knows nothing of types, brokers or groups, so that the worker and the test driver run
// the same code.
//
// One call is all or nothing. Its writes and outputs are staged, and become finished work together with the input
// offset after it, or not at all. [Task.Seal] takes the finished work, up to a call's boundary, without waiting for
// the call in progress. Everything in a [Task] is volatile: after a commit that did not succeed, drop it.
//
// Step, SetEnd, Done, Wait and Trim belong to one goroutine. Seal, Halt and Progress may be called by others.
//
// Times are Unix milliseconds.
package task
