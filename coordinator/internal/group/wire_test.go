package group

import (
	"encoding/hex"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func sampleSubscription() Subscription {
	return Subscription{
		Ticket: 300, Entered: 7, Granted: 6, Cause: CauseWarm, Standbys: 1, Rack: "r", Address: "h:1", KeepMembership: true,
		Stages: []Stage{{"a", []string{"y", "x"}, 4, true}, {"b", []string{"z"}, 2, false}},
		Holdings: []Holding{
			{Task: TaskID{"a", 0}, Copy: Copy{500, true}, Claimed: true},
			{Task: TaskID{"a", 3}, Copy: Copy{Position: 9}, Warming: true},
			{Task: TaskID{"b", 1}, Done: true, Incoming: true},
		},
	}
}

func sampleAssignment() Assignment {
	return Assignment{
		Ticket: 300, Members: 3, Takers: 2, Cause: CauseDrain, FollowUp: true, Done: []string{"b"},
		Tasks: []Placement{{TaskID{"a", 0}, Active}, {TaskID{"a", 2}, Revoked}, {TaskID{"b", 1}, Incoming}},
		Peers: []Peer{{"w-17", "w", "h:2", true, false}, {"other", "v", "", false, true}},
	}
}

// Workers of different releases share a group during an upgrade, so these bytes may change only with the version.
func TestFormatVersionOneIsFixed(t *testing.T) {
	subscription, assignment := sampleSubscription(), sampleAssignment()
	for want, data := range map[string][]byte{
		"00000000000300017800017900017a0000002d01ac020706060101017203683a3102016104010201000162020001020201610003f40302100901016201240000":                           subscription.Encode(),
		"000000000002000179000000010000000000017800000001000000000000002d01ac02030203010201610000010101016201040001016202050177032d313703683a32020176056f7468657200": assignment.Encode(subscription.Stages),
	} {
		if got := hex.EncodeToString(data); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// The first release reads the standard fields and ignores the rest, so the old bytes must come first, unchanged.
func TestTaggedFieldsAreFixedAndFollowVersionOne(t *testing.T) {
	const tagged = "0105" + "0161" + "026263"
	subscription, assignment := sampleSubscription(), sampleAssignment()
	oldSubscription, oldAssignment := subscription.Encode(), assignment.Encode(subscription.Stages)
	subscription.Features, assignment.Features = []string{"a", "bc"}, []string{"a", "bc"}
	for want, data := range map[string][]byte{
		hex.EncodeToString(oldSubscription) + tagged: subscription.Encode(),
		hex.EncodeToString(oldAssignment) + tagged:   assignment.Encode(subscription.Stages),
	} {
		if got := hex.EncodeToString(data); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// laterField is a tagged field of a later build.
var laterField = []byte{0x81, 0x01, 3, 0xff, 0xff, 0xff}

func TestUnknownTagsAreSkipped(t *testing.T) {
	for _, features := range [][]string{nil, {"a", "bc"}} {
		subscription, assignment := sampleSubscription(), sampleAssignment()
		subscription.Features, assignment.Features = features, features
		gotSubscription, err := DecodeSubscription(append(subscription.Encode(), laterField...))
		if diff := cmp.Diff(subscription, gotSubscription); err != nil || diff != "" {
			t.Error(err, diff)
		}
		gotAssignment, err := DecodeAssignment(append(assignment.Encode(subscription.Stages), laterField...))
		if diff := cmp.Diff(assignment, gotAssignment); err != nil || diff != "" {
			t.Error(err, diff)
		}
	}
}

func TestFormatsRoundTrip(t *testing.T) {
	subscription, assignment := sampleSubscription(), sampleAssignment()
	gotSubscription, err := DecodeSubscription(subscription.Encode())
	if diff := cmp.Diff(subscription, gotSubscription); err != nil || diff != "" {
		t.Error(err, diff)
	}
	gotAssignment, err := DecodeAssignment(assignment.Encode(subscription.Stages))
	if diff := cmp.Diff(assignment, gotAssignment); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestBadSubscriptionsAreRefusedByName(t *testing.T) {
	sample := sampleSubscription()
	for want, data := range map[string][]byte{
		"format version 2":            (&kmsg.ConsumerMemberMetadata{UserData: []byte{2}}).AppendTo(nil),
		"cut short":                   (&kmsg.ConsumerMemberMetadata{UserData: []byte{1, 0}}).AppendTo(nil),
		"not a consumer subscription": sample.Encode()[:20],
		"the limit is 100000":         (&Subscription{Stages: []Stage{{Name: "a", Partitions: 1 << 30}}}).Encode(),
		"tags are out of order":       append(sample.Encode(), 2, 0, 2, 0),
		"metadata: cut short":         append(sample.Encode(), tagFeatures, 1, 5),
		"repeated":                    (&Subscription{Stages: []Stage{{Name: "a"}, {Name: "a"}}}).Encode(),
	} {
		if _, err := DecodeSubscription(data); !errors.Is(err, ErrFormat) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzSubscriptions also feeds whatever decodes to the leader, whose answers must decode and name one owner.
func FuzzSubscriptions(f *testing.F) {
	sample := sampleSubscription()
	f.Add(sample.Encode(), sample.Encode())
	f.Add(sample.Encode(), (&Subscription{Entered: 7, Stages: sample.Stages}).Encode())
	tagged := Subscription{Stages: sample.Stages, Features: []string{"a", "bc"}}
	f.Add(tagged.Encode(), append(tagged.Encode(), laterField...))
	f.Fuzz(func(t *testing.T, a, b []byte) {
		members, _ := readMembers([]kmsg.JoinGroupResponseMember{
			{MemberID: "a", ProtocolMetadata: a}, {MemberID: "b", ProtocolMetadata: b}, {MemberID: "c", ProtocolMetadata: sample.Encode()},
		})
		for _, member := range members {
			if again, err := DecodeSubscription(member.Encode()); err != nil || !cmp.Equal(member.Subscription, again) {
				t.Fatalf("%+v came back as %+v, %v", member.Subscription, again, err)
			}
		}
		owned := map[TaskID]bool{}
		for _, written := range lead(8, members, Assign) {
			assignment, err := DecodeAssignment(written.MemberAssignment)
			if err != nil {
				t.Fatal(err)
			}
			for _, p := range assignment.Tasks {
				if p.Role != Active && p.Role != Revoked {
					continue
				}
				if owned[p.Task] {
					t.Fatalf("%v has two owners", p.Task)
				}
				owned[p.Task] = true
			}
		}
	})
}

func FuzzAssignment(f *testing.F) {
	sample := sampleAssignment()
	f.Add(sample.Encode(sampleSubscription().Stages))
	sample.Features = []string{"a", "bc"}
	f.Add(append(sample.Encode(nil), laterField...))
	f.Fuzz(func(t *testing.T, data []byte) {
		assignment, err := DecodeAssignment(data)
		if errors.Is(err, ErrFormat) {
			return
		}
		if again, err := DecodeAssignment(assignment.Encode(nil)); err != nil || !cmp.Equal(assignment, again) {
			t.Fatalf("%+v came back as %+v, %v", assignment, again, err)
		}
	})
}
