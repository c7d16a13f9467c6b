// Package queryapi is the format of queries for exposed tables, between a client and a worker and between workers.
//
// A [Request] is posted as JSON to [Path], and answered with a [Page], or with a status and one line of text. Every
// query is a range of encoded keys; that for one key also says so, and goes to one partition only.
package queryapi
