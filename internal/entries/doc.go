// Package entries reads and changes a job's tables by hand, as JSON, by way of the changelog.
//
// # Guarantees
//
// A read shows each task as one of its commits left it, whether the job runs or not. The table is sorted on disk, so
// it may be larger than the memory.
//
// A change is made while no worker runs, in one transaction, which ends with a commit record for each task as a worker's
// would. So it takes effect wholly or not at all, and local copies catch up with it as with any other commit.
// A key goes only to a task that is known to be its own: see placement.go.
package entries
