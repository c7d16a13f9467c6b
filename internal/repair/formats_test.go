package repair

import (
	"errors"
	"strings"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/state"
)

// The commands are tested end to end, against running jobs, in cmd/lockstep.

func FuzzParseTarget(f *testing.F) {
	for _, seed := range []string{"start", "2026-01-31T12:00:00+01:00", "a.b:0=1, 2=3", "-1=0", "0=-1", "4294967296=0", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		target, err := ParseTarget(text)
		if err == nil && target.kind == toOffsets && len(target.offsets) == 0 {
			t.Errorf("%q gives no offset", text)
		}
		for _, g := range target.offsets {
			if g.partition < 0 || g.offset < 0 {
				t.Errorf("%q gives %+v", text, g)
			}
		}
	})
}

func newProgress(id byte) *progress {
	return &progress{partition: fetch.Partition{TopicID: [16]byte{id}}, left: map[int64]bool{}}
}

func FuzzProgressEntry(f *testing.F) {
	f.Add(newProgress(1).entry("t", entryLeft, 7).Value)
	f.Add([]byte(`{"version":1,"partition":-1}`))
	f.Add(newProgress(1).rangesEntry("t", Discarded, []offsetRange{{0, 3}, {7, 8}}).Value)
	f.Add([]byte(`{"version":3}`))
	f.Fuzz(func(t *testing.T, value []byte) {
		if err := applyEntry([]*progress{newProgress(1)}, value); err != nil && !errors.Is(err, state.ErrFormat) {
			t.Errorf("%q gives %v", value, err)
		}
	})
}

func TestProgressInAnEarlierTopicCountsForNothing(t *testing.T) {
	same, recreated := newProgress(1), newProgress(2)
	for _, p := range []*progress{same, recreated} {
		if err := applyEntry([]*progress{p}, same.entry("t", entryNext, 5).Value); err != nil {
			t.Fatal(err)
		}
	}
	if same.fate(4) != Redriven || same.fate(5) != Waiting || recreated.fate(0) != Waiting {
		t.Errorf("the progress is %+v, and in the re-created topic %+v", same, recreated)
	}
}

func TestProgressOfEachVersionOpens(t *testing.T) {
	const topic = `"topic_id":"01000000-0000-0000-0000-000000000000","partition":0,`
	p := newProgress(1)
	requireFates := func(want string, first int64, entries ...string) {
		t.Helper()
		for _, entry := range entries {
			if err := applyEntry([]*progress{p}, []byte(entry)); err != nil {
				t.Fatal(err)
			}
		}
		p.sortRanges()
		got := ""
		for offset := range int64(len(want)) {
			got += string(p.fate(offset)[0])
		}
		if got != want || p.first() != first {
			t.Errorf("the fates are %s from %d, want %s from %d", got, p.first(), want, first)
		}
	}
	requireFates("rwrrwwwwww", 1,
		`{"version":1,`+topic+`"offset":1,"kind":"left"}`, `{"version":1,`+topic+`"offset":2,"kind":"left"}`,
		`{"version":1,`+topic+`"offset":4,"kind":"next"}`, `{"version":1,`+topic+`"offset":2,"kind":"sent"}`)
	requireFates("rdrrrrwddw", 6,
		`{"version":2,`+topic+`"offset":1,"kind":"discarded","ranges":[[1,2],[7,9]]}`,
		`{"version":2,`+topic+`"offset":5,"kind":"redriven","ranges":[[4,6]]}`)
	requireFates("rdrrrrrddr", 10, `{"version":1,`+topic+`"offset":10,"kind":"next"}`)
}

func TestErrorsThatDifferInTheirDataHaveOnePattern(t *testing.T) {
	for cause, want := range map[string]string{
		`account acct-17 would reach -12.50`:                              `account # would reach #`,
		`decoding its value: invalid character 'x' after "a \" b"`:        `decoding its value: invalid character "*" after "*"`,
		`it isn't there, and wasn't at 2026-01-31T12:00:07.5+01:00.`:      `it isn't there, and wasn't at #.`,
		`request 0b9f6c1e-aaaa-4bbb-8ccc-ddddeeeeffff: dial 10.0.0.7:443`: `request #: dial #`,
		`panic at /src/main.go:41: boom`:                                  `panic at /src/main.go:#: boom`,
	} {
		if got := ErrorPattern(cause); got != want {
			t.Errorf("the pattern of %s is %s", cause, got)
		}
	}
}

func TestASummaryIsBounded(t *testing.T) {
	var summary Summary
	for i := range maxGroups + 5 {
		summary.Add(&DeadLetter{Invalid: errors.New(strings.Repeat("x", i))})
	}
	if groups := summary.Groups(); len(groups) != maxGroups+1 || groups[0].Error != otherErrors || groups[0].Letters != 5 {
		t.Errorf("there are %d groups, and the first is %+v", len(groups), groups[0])
	}
}
