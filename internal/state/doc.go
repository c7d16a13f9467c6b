// Package state keeps a worker's tables: one Pebble database, and in it one [Copy] per changelog partition.
//
// A copy holds committed data only, written together with its changelog position. It may be behind the changelog
// and never ahead, so Pebble runs without a write-ahead log and a crash costs a replay of the changelog's tail.
// A copy advances in one of two ways:
//
//   - A [Loader] applies records read from the changelog, for a restore, a standby or a global table.
//   - A [Store] is the running task's view. It layers the current call's writes, finished writes and a cache over
//     the copy. Finished writes leave it twice: as changelog records, at every commit, and now and then as a
//     [Checkpoint], which the caller saves once that commit is known to have succeeded.
//
// At most one Loader or Store may write to a copy at a time. Whatever is held in memory belongs to that Loader or
// Store and dies with it. [DB] and the reads of a Copy are safe for concurrent use.
//
// Damage found at any time is reported as [ErrDamaged], and never as an absent key.
package state
