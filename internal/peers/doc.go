// Package peers lets a worker notice that a peer has died or gone silent, so that its tasks need not wait for its
// session to run out.
//
// Each worker holds a connection to the HTTP ports of two neighbours, which send a pulse on it five times a second.
// A peer is removed from the group in two cases:
//
//   - A connection that it had accepted breaks, and a new one is refused. Its process is gone.
//   - Its pulses stop, and then it misses a round of the group. Neither this worker nor the broker hears from it.
//
// A port that never answered or never sent a pulse proves nothing. A mistake is safe all the same: the removed worker
// is fenced, and joins again.
package peers
