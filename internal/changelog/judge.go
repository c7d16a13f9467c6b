package changelog

import (
	"fmt"

	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// TaskRecord is what Kafka holds for one task. What the caller has not read may be left zero, and is then not judged.
type TaskRecord struct {
	Job, Stage string
	Changelog  fetch.Partition
	Head       Head
	Tail
	// HeldRecords says that a local copy holds records of the changelog, and HeldCommit is the latest commit in any.
	HeldRecords bool
	HeldCommit  uint64
	Sources     []Source
}

// Source is one of a task's input partitions, as it is now.
type Source struct {
	Topic   topics.Info // with only a name if it does not exist
	Redrive bool        // it is the stage's redrive topic, which comes and goes
	Group   *GroupOffset
	Held    *fetch.Span // see [topics.Held]
	// First is where to begin if the last commit has no place in it: see [Commit.PlaceIn].
	First int64
}

// GroupOffset is a committed offset of the job's group.
type GroupOffset struct {
	Offset int64
	Number uint64 // of the commit that wrote it; zero if Lockstep did not
}

// Verdict says where a task goes on. It holds only if there are no findings.
type Verdict struct {
	Inputs      []Input // one for each source
	NeedsCommit bool    // Kafka does not hold exactly this
	// Behind lists the topics whose group offset is the job's own, from an earlier commit. That does no harm. It comes
	// from Kafka 3.9, which forgets pending offsets when it refuses a late request.
	Behind   []string
	Findings []*Finding
}

// Err returns the first finding as a refusal, or nil.
func (v *Verdict) Err() error {
	if len(v.Findings) == 0 {
		return nil
	}
	return v.Findings[0].Refusal()
}

// PlaceIn returns the commit's place in a source, or nil. A redrive topic that was created again is simply a new one.
func (c Commit) PlaceIn(s Source) *Input {
	for i, in := range c.Inputs {
		if in.Topic == s.Topic.Name && (!s.Redrive || in.TopicID == s.Topic.ID) {
			return &c.Inputs[i]
		}
	}
	return nil
}

// Place returns the commit's place in a topic, or nil.
func (c Commit) Place(topic string) *Input { return c.PlaceIn(Source{Topic: topics.Info{Name: topic}}) }

// Judge has a task's changelog, its group's offsets and its inputs vouch for each other. A takeover refuses the
// findings, a reset mends them, and --plan prints them.
func Judge(r TaskRecord) *Verdict {
	v := &Verdict{NeedsCommit: len(r.Last.Inputs) != len(r.Sources)}
	if f := r.judgeChangelog(); f != nil {
		v.add(f)
	}
	for _, s := range r.Sources {
		v.judgeSource(r, s)
	}
	return v
}

func (v *Verdict) add(f *Finding) { v.Findings = append(v.Findings, f) }

func (r TaskRecord) judgeChangelog() *Finding {
	partition := r.Changelog.String()
	// A log start above zero proves nothing, since aborted records may have gone. A missing origin does.
	hadRecords := !r.Head.Empty || r.HeldRecords
	if r.Head.Start > 0 && r.Head.Origin == nil && hadRecords {
		return Lost(r.Job, partition, fmt.Sprintf("was cut before offset %d", r.Head.Start))
	}
	if r.Foreign {
		return Lost(r.Job, partition, "holds records and no commit")
	}
	if r.Last.Number > 0 && r.Last.Stage != r.Stage {
		return otherJob(partition, r.Last.Stage)
	}
	var vouched uint64 // the latest commit that any offset names
	for _, s := range r.Sources {
		if s.Group != nil {
			vouched = max(vouched, s.Group.Number)
		}
	}
	if vouched > r.Last.Number {
		return Lost(r.Job, partition, fmt.Sprintf("ends at commit %d and the offsets are those of commit %d", r.Last.Number, vouched))
	}
	// Where the offsets vouch for the changelog, it is the copy that is wrong.
	if vouched == 0 && r.HeldCommit > r.Last.Number {
		return Lost(r.Job, partition, fmt.Sprintf("ends at commit %d and this worker has seen commit %d", r.Last.Number, r.HeldCommit))
	}
	return nil
}

func (v *Verdict) judgeSource(r TaskRecord, s Source) {
	partition := s.Topic.Partition(r.Changelog.Index)
	at := Input{Topic: s.Topic.Name, TopicID: s.Topic.ID, Offset: s.First}
	recorded := r.Last.PlaceIn(s)
	if recorded != nil {
		at = *recorded
		v.judgePlace(r, s, at)
	}
	upToDate := recorded != nil && s.Group != nil && s.Group.Number == r.Last.Number && at.Partitions == s.Topic.Partitions
	v.NeedsCommit = v.NeedsCommit || !upToDate
	at.Partitions = s.Topic.Partitions
	v.Inputs = append(v.Inputs, at)

	switch {
	case s.Held == nil || at.TopicID != s.Topic.ID:
	case at.Offset < s.Held.Start:
		v.add(inputGap(r.Job, partition, at.Offset, s.Held.Start))
	case at.Offset > s.Held.End:
		v.add(inputShort(r.Job, partition, at.Offset, s.Held.End))
	}
}

// judgePlace compares the last commit's place in a source with the topic and with the group's offset.
func (v *Verdict) judgePlace(r TaskRecord, s Source, at Input) {
	if at.TopicID != s.Topic.ID {
		v.add(Replaced(r.Job, s.Topic.Name))
	}
	now := s.Topic.Partitions
	shrunk, grownUnderState := now > 0 && now < at.Partitions, now > at.Partitions && len(r.Last.Tables) > 0
	if !s.Redrive && (shrunk || grownUnderState) {
		v.add(Repartitioned(r.Job, r.Stage, s.Topic.Name, at.Partitions, now))
	}
	switch {
	case s.Group == nil || at.TopicID != s.Topic.ID:
	case s.Group.Number > 0 && s.Group.Number < r.Last.Number:
		v.Behind = append(v.Behind, s.Topic.Name)
	case s.Group.Offset != at.Offset && s.Group.Number <= r.Last.Number:
		v.add(offsetMoved(r.Job, s.Topic.Partition(r.Changelog.Index), s.Group.Offset, at.Offset))
	}
}
