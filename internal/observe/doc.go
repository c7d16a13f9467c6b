// Package observe says how a worker is doing: its metrics, its probes, its account of itself at /status, and the view of
// the whole job that it puts together with its peers.
//
// It sees the worker only through a [Snapshot], which it asks for at intervals and at each request. So tasks pay
// only for the samples of package diagnosis, and nothing here can hold one up. Records are counted when they commit.
//
// Everything here is safe for concurrent use.
package observe
