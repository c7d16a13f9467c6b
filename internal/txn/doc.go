// Package txn commits finished work as Kafka transactions, under transaction versions 1 and 2.
//
// A transaction begins with its offsets, sent under the group's member id and generation. No record is sent until
// the broker has accepted every one of them, so a worker that has lost its seat writes nothing. One failed record
// forbids the commit.
//
// A commit has three outcomes. After any but [Committed] the [Producer] is spent: the caller must drop everything
// volatile, open a new one, which aborts whatever is still open, and learn from Kafka what became of the work.
// Nothing is ever aborted in place, since kgo cannot abort a transaction that holds only offsets, and its abort
// after an unanswered commit proves nothing.
//
// A Producer belongs to one goroutine. [Fence] may be called by anyone.
package txn
