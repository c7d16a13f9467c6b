// Package nexmark makes the input of the Nexmark suite, and judges the outputs of its queries.
//
// An [Input] gives the same events each time. Each [Query] works out its answer from them in one batch, with no
// code of any job that it judges, and a [Checker] compares outputs with that answer, byte for byte.
package nexmark
