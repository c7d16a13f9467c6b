// Package worker runs a job's tasks in one process: one group member, one database, one committer.
//
//	fetch -> task goroutines -> finished work -> committer -> Kafka transaction -> Pebble
//
// The supervisor (supervisor.go) compares what the group has assigned with what is running, and starts and stops one
// role per task. An owner's role is a takeover (takeover.go) followed by the task's loop (active.go); a standby's is
// following the changelog (follower.go). The committer (committer.go) takes whatever all tasks have finished and
// commits it, so the user's code never runs inside an open transaction.
//
// Everything volatile belongs to one producer epoch. When a commit does not succeed the epoch ends, with all its
// tasks, and the supervisor takes them over again under the next. That is the only recovery path.
//
// An error either passes, and is retried while the task says what it waits for, or is a refusal (refusal.go), which
// stops the worker after it has committed what was finished.
package worker
