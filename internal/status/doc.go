// Package status is what workers say about themselves, the view of a whole job that is put together from that, and
// the page that shows it.
//
// A [Worker] is one process's own account, served at /status. [Gather] asks several workers, within a time and a size
// limit, and [Combine] lays their accounts side by side as a [Job]. Accounts are taken at slightly different moments,
// and one from a worker that is cut off may be out of date: of two that claim a task, the later generation counts.
//
// Every string may hold a user's text. Whoever shows one must keep it text.
package status
