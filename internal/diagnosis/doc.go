// Package diagnosis finds out where a task's time goes: how busy it is, in which steps, and with which keys.
//
// Busy time is measured, with one look at the clock when a task starts to work and one when it stops. Steps and keys
// are sampled: a few hundred times a second at most, one piece of work is timed from step to step and its key is noted.
// Every other piece costs a decrement, and a test of a flag for each step.
//
// Each piece of work is sampled with a probability that is known beforehand, and counts for its inverse. So the
// estimates have no bias, even if the input's keys come round in a fixed order. What is both rare and slow may be missed.
//
// [Meter.Roll], [Meter.Report] and [Meter.HotKeys] may be called at any time. All else belongs to the task's goroutine.
package diagnosis
