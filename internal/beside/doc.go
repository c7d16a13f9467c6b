// Package beside serves what runs beside a job, such as a sink or a source. It gives each an identity, a [Worker] with
// a job's group, metrics and probes, and a way for Main to reach it before it runs.
//
// Those are plain functions, which a program may wrap in its own, so Main cannot tell them from any other. It calls
// each with a context that has ended, under which a function that has nothing to offer returns at once.
package beside
