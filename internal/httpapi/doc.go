// Package httpapi is a worker's HTTP port: its routes, and who may use which.
//
// Metrics, probes and the peers' connection are open to whoever reaches the port. On loopback, the status page and the
// profiler answer only to the worker's own names, so that no web site can read them through a browser. Queries and hot keys show
// users' data, and need the token unless they come straight from loopback.
//
// A job, its sinks and its sources share one port. The pages at / are the job's, and those of any part are under /of/NAME/.
package httpapi
