package retired

import (
	"slices"
	"testing"

	"github.com/google/uuid"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

func TestOnlyWhatIsRetiredAndVouchedForGoes(t *testing.T) {
	id := uuid.UUID{1}
	const rekey, redrive, log = "j-x-repartition", "j-x-redrive", "j-x-changelog"
	stage := func(inputs ...changelog.Input) []formerStage {
		return []formerStage{{name: "x", changelog: log, inputs: inputs}}
	}
	readsRekey, readsClicks := changelog.Input{Topic: rekey, TopicID: id}, changelog.Input{Topic: "clicks"}
	for name, c := range map[string]struct {
		retired, offsets []string
		stages           []formerStage
		doomed, kept     []string
	}{
		"a stage and its re-key":       {[]string{"x"}, []string{rekey}, stage(readsRekey), []string{rekey, redrive, log}, nil},
		"its offsets have expired":     {[]string{"x"}, nil, stage(readsRekey), []string{rekey, redrive, log}, nil},
		"its re-key was created again": {[]string{"x"}, nil, stage(changelog.Input{Topic: rekey}), []string{redrive, log}, []string{rekey}},
		"a re-key alone":               {[]string{"x"}, []string{rekey}, nil, []string{rekey}, []string{log}},
		"nothing vouches":              {[]string{"x"}, nil, nil, nil, []string{log, rekey}},
		"a stage that is not retired":  {nil, nil, stage(readsRekey), nil, []string{log}},
		"all of its inputs":            {[]string{"clicks"}, []string{"clicks"}, stage(readsClicks, changelog.Input{Topic: redrive}), []string{redrive, log}, nil},
		"only one of its inputs":       {[]string{"clicks"}, nil, stage(readsClicks, readsRekey), nil, []string{log}},
		"another job's, read by name":  {[]string{rekey}, []string{rekey}, nil, nil, nil},
	} {
		l := leftovers{
			layout: &layout.Layout{Job: layout.Job{Name: "j", Plan: &graph.Plan{Retired: c.retired}}, Retired: c.offsets},
			topics: map[string]topics.Info{}, stages: c.stages,
		}
		for _, topic := range []string{rekey, redrive, log, "j-y-main-changelog"} {
			l.topics[topic] = topics.Info{Name: topic, ID: id}
		}
		doomed, kept := l.choose()
		if !slices.Equal(topicsOf(doomed), c.doomed) || !slices.Equal(topicsOf(kept), c.kept) {
			t.Errorf("%s: deletes %q and keeps %q, want %q and %q", name, topicsOf(doomed), topicsOf(kept), c.doomed, c.kept)
		}
	}
}

func topicsOf(verdicts []verdict) (names []string) {
	for _, v := range verdicts {
		names = append(names, v.topic.Name)
	}
	return names
}
