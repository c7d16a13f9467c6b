// Package cut holds all of a job's position at one moment: each task's last commit, its state, and the records that
// wait for it in the job's own topics. A rescale reads one and writes it anew. A savepoint is one in a file.
//
// All but the commits lies in scratch space, so a cut may be far larger than memory.
package cut
