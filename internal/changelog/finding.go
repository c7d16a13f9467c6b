package changelog

import (
	"fmt"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
)

// Problem is a kind of [Finding].
type Problem int

// The problems. Each is mended in its own way.
const (
	StateLost     Problem = iota + 1 // the changelog is missing, cut or another program's
	OtherJob                         // the changelog's name is also that of another job's
	CountChanged                     // an input has another partition count than the state was laid out for
	InputReplaced                    // an input was deleted or created again
	OffsetMoved                      // something other than the job has committed an offset
	InputGap                         // an input no longer holds records that the job has not read
	InputShort                       // an input no longer holds records that the job has read
)

// Finding is a reason why a task must not run.
type Finding struct {
	Problem       Problem
	Cause, Remedy string
}

// FindingError is a finding that has stopped something.
type FindingError struct{ *Finding }

func (e FindingError) Error() string { return e.Cause + ": " + e.Remedy }

// Refusal returns the finding as an error that stops the job.
func (f *Finding) Refusal() error { return failure.Mark(failure.Fatal, FindingError{f}) }

// SpoilsState reports whether the only way on is to drop the job's state.
func (f *Finding) SpoilsState() bool { return f.Problem == StateLost || f.Problem == CountChanged }

func resetCommand(job, flags string) string { return fmt.Sprintf("`lockstep reset %s %s`", job, flags) }

func startOver(job string) string {
	return "to start again without state, run " + resetCommand(job, "--to start --drop-state")
}

// Lost is the finding for a changelog, or a partition of one. How says what happened to it.
func Lost(job, changelog, how string) *Finding {
	cause := fmt.Sprintf("changelog %s %s, so the job's state is incomplete", changelog, how)
	return &Finding{StateLost, cause, "go back to a savepoint with --restore, or, " + startOver(job)}
}

// Missing is the finding for a stage that has no changelog, although the job has read one of its inputs.
// Either the changelog was deleted, or there never was one, since another stage read that input.
func Missing(job, stage, changelog, input string) *Finding {
	cause := fmt.Sprintf("changelog %s is missing although the job has read %s, so its state is incomplete", changelog, input)
	remedy := fmt.Sprintf("if stage %s is new or renamed, read that topic in the stage that did before; if the changelog was deleted, go back to a savepoint with --restore; or, %s",
		stage, startOver(job))
	return &Finding{StateLost, cause, remedy}
}

// Replaced is the finding for an input topic that is no longer the one that the job read.
func Replaced(job, topic string) *Finding {
	cause := fmt.Sprintf("topic %s was deleted or re-created, so the job's offsets no longer point into it", topic)
	return &Finding{InputReplaced, cause, "once it exists, run " + resetCommand(job, "--input "+topic+" --to start")}
}

// Repartitioned is the finding for an input whose partition count has changed under a stage's state.
func Repartitioned(job, stage, topic string, was, is int32) *Finding {
	cause := fmt.Sprintf("topic %s has %d partitions and stage %s keeps state for %d, so keys would miss their state", topic, is, stage, was)
	remedy := "stop all workers, and run the job's program once with --rescale, which moves the state; or, " + startOver(job) +
		" (older records stay in their old partitions, so use --to end there, or read the topic through a Rekey)"
	if is < was {
		remedy = fmt.Sprintf("if the topic was re-created, create it again with %d partitions; otherwise %s", was, remedy)
	}
	return &Finding{CountChanged, cause, remedy}
}

// Redeclared is the finding for a stage whose code asks for another partition count than it has.
func Redeclared(stage string, was, is int32) *Finding {
	cause := fmt.Sprintf("stage %s has %d partitions, and this build declares %d", stage, was, is)
	return &Finding{CountChanged, cause, "roll back, or stop all workers and run this build once with --rescale"}
}

func otherJob(changelog, stage string) *Finding {
	return &Finding{OtherJob, fmt.Sprintf("changelog %s belongs to stage %s of another job", changelog, stage), "give this job another name"}
}

func offsetMoved(job string, p fetch.Partition, to, from int64) *Finding {
	cause := fmt.Sprintf("the offset of %s was moved to %d by something other than the job, whose state is that of offset %d", p, to, from)
	return &Finding{OffsetMoved, cause, "to put it back run " + resetCommand(job, "--to committed") + ", or give --to the place that you meant"}
}

func inputGap(job string, p fetch.Partition, offset, start int64) *Finding {
	cause := fmt.Sprintf("offsets %d to %d of %s were deleted before the job had read them", offset, start-1, p)
	return &Finding{InputGap, cause, "to accept the loss and go on, run " + resetCommand(job, "--accept-gap")}
}

func inputShort(job string, p fetch.Partition, offset, end int64) *Finding {
	cause := fmt.Sprintf("the job has read %s up to offset %d, and what it read of it now ends at %d, so it has lost records", p, offset, end)
	return &Finding{InputShort, cause, "to go on from there, run " + resetCommand(job, "--accept-gap")}
}
