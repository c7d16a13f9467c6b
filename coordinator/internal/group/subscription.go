package group

import (
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Subscription is what a member says in a join.
type Subscription struct {
	Ticket         uint64 // differs in every join, since the broker starts no round for a join that repeats the last
	Entered        int32  // the generation that the member's last answered join entered; 0 under a new member id
	Granted        int32  // the generation whose assignment last confirmed the member's claims
	Cause          string
	Stages         []Stage   // sorted by name
	Holdings       []Holding // sorted by task
	Standbys       int
	Rack           string
	Address        string
	KeepMembership bool
	Draining       bool
	Features       []string // those that the member reads
	Outline        string   // of its build; empty if it works with any
	Running        string   // the outline that its last assignment let run
	Resumes        bool     // what is stored is of its outline
}

// Holding is all that a member has to say about one task.
type Holding struct {
	Task TaskID
	Copy
	Claimed bool
	Done    bool
	// The member's part in the last assignment. The leader may change, so the members are the group's memory.
	Standby, Warming, Incoming bool
}

// Encode returns a standard consumer subscription, with Lockstep's own data in its user data and its tagged fields.
func (s *Subscription) Encode() []byte {
	var topics []string
	for _, stage := range s.Stages {
		topics = append(topics, stage.Topics...)
	}
	slices.Sort(topics)
	topics = slices.Compact(topics)

	var w writer
	w.uint(formatVersion)
	w.uint(s.Ticket)
	w.int(int(s.Entered))
	w.int(int(s.Granted))
	w.int(causeIndex(s.Cause))
	w.flags(s.KeepMembership, s.Draining)
	w.int(s.Standbys)
	w.string(s.Rack)
	w.string(s.Address)
	w.int(len(s.Stages))
	for _, stage := range s.Stages {
		w.string(stage.Name)
		w.int(int(stage.Partitions))
		w.flags(stage.Stateful)
		w.int(len(stage.Topics))
		for _, topic := range stage.Topics {
			i, _ := slices.BinarySearch(topics, topic)
			w.int(i)
		}
	}
	writeTasks(&w, s.Holdings, func(h Holding) TaskID { return h.Task }, func(h Holding) {
		w.flags(h.Warm, h.Claimed, h.Done, h.Standby, h.Warming, h.Incoming)
		w.uint(uint64(max(h.Position, 0)))
	})
	standard := kmsg.ConsumerMemberMetadata{Topics: topics, UserData: w.buf}
	return tags{features: s.Features, running: s.Running, outline: s.Outline, resumes: s.Resumes}.appendTo(standard.AppendTo(nil))
}

// DecodeSubscription reads what Encode wrote. Its errors wrap [ErrFormat].
func DecodeSubscription(data []byte) (Subscription, error) {
	var standard kmsg.ConsumerMemberMetadata
	if err := standard.ReadFrom(data); err != nil {
		return Subscription{}, fmt.Errorf("%w: not a consumer subscription: %w", ErrFormat, err)
	}
	r := newReader(standard.UserData)
	s := Subscription{Ticket: r.uint(), Entered: r.int32(), Granted: r.int32(), Cause: r.cause()}
	r.flags(&s.KeepMembership, &s.Draining)
	s.Standbys, s.Rack, s.Address = int(r.int32()), r.string(), r.string()
	for n := r.count(); n > 0 && r.err == nil; n-- {
		s.Stages = append(s.Stages, readStage(r, standard.Topics))
	}
	if err := checkStages(s.Stages); err != nil {
		r.fail(err.Error())
	}
	r.tasks(func(task TaskID) {
		h := Holding{Task: task}
		r.flags(&h.Warm, &h.Claimed, &h.Done, &h.Standby, &h.Warming, &h.Incoming)
		h.Position = r.upTo(math.MaxInt64)
		s.Holdings = append(s.Holdings, h)
	})
	if err := r.finish(); err != nil {
		return Subscription{}, err
	}
	tagged, err := readTags(data, len(standard.AppendTo(nil)))
	if err != nil {
		return Subscription{}, err
	}
	s.Features, s.Running, s.Outline, s.Resumes = tagged.features, tagged.running, tagged.outline, tagged.resumes
	return s, nil
}

func readStage(r *reader, topics []string) Stage {
	stage := Stage{Name: r.string(), Partitions: r.int32()}
	r.flags(&stage.Stateful)
	for n := r.count(); n > 0; n-- {
		i := r.upTo(int64(len(topics) - 1))
		if r.err != nil {
			break
		}
		stage.Topics = append(stage.Topics, topics[i])
	}
	return stage
}

func checkStages(sorted []Stage) error {
	var tasks int64
	for i, stage := range sorted {
		if i > 0 && stage.Name <= sorted[i-1].Name {
			return fmt.Errorf("stage %q is repeated or out of order", stage.Name)
		}
		tasks += int64(max(stage.Partitions, 0))
	}
	if tasks > MaxTasks {
		return fmt.Errorf("the job has %d tasks, and the limit is %d", tasks, MaxTasks)
	}
	return nil
}

// Declares reports whether the member's build and metadata know the task.
func (s *Subscription) Declares(task TaskID) bool {
	stage := s.stage(task.Stage)
	return stage != nil && task.Partition >= 0 && task.Partition < stage.Partitions
}

func (s *Subscription) stage(name string) *Stage {
	for i := range s.Stages {
		if s.Stages[i].Name == name {
			return &s.Stages[i]
		}
	}
	return nil
}
