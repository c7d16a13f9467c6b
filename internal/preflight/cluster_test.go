package preflight

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

func requireOnly(t *testing.T, found findings, want verdict, words string) {
	t.Helper()
	if len(found) != 1 || found[0].verdict != want || !strings.Contains(found[0].text, words) {
		t.Errorf("got %v, want only %s: %s", found, want, words)
	}
}

func TestReplication(t *testing.T) {
	judge := func(role string, replicas, inSync int16, least, unclean string) findings {
		settings := map[string]string{"min.insync.replicas": least, "unclean.leader.election.enable": unclean}
		return judgeReplication([]topicUse{{topic: "t", roles: []string{role}}}, map[string]topics.Info{"t": {Replicas: replicas, InSync: inSync, Settings: settings}})
	}
	requireOnly(t, judge("changelog", 3, 3, "2", "false"), fine, "no topic")
	requireOnly(t, judge("input", 2, 1, "2", "false"), fine, "no topic")
	requireOnly(t, judge("input", 1, 1, "2", "true"), warning, "loses t, with one replica")
	requireOnly(t, judge("output", 3, 3, "1", "false"), warning, "set min.insync.replicas=2")
	requireOnly(t, judge("input", 3, 3, "2", "true"), warning, "unclean.leader.election.enable=false")
	requireOnly(t, judge("output", 2, 2, "2", "false"), warning, "any broker's restart")
	requireOnly(t, judge("output", 3, 1, "2", "false"), warning, "too few replicas of t are in sync")
}

func TestQuotas(t *testing.T) {
	judge := func(entity ...kadm.ClientQuotaEntityComponent) findings {
		return judgeQuotas(kadm.DescribedClientQuotas{{Entity: entity, Values: kadm.ClientQuotaValues{{Key: "producer_byte_rate", Value: 100_000}}}}, "lockstep")
	}
	type part = kadm.ClientQuotaEntityComponent
	requireOnly(t, judge(part{Type: "client-id", Name: new("other")}), fine, "none applies")
	requireOnly(t, judge(part{Type: "ip"}), fine, "none applies")
	requireOnly(t, judge(part{Type: "client-id"}), warning, "any user with client id lockstep may use 100 kB/s (producer_byte_rate)")
	requireOnly(t, judge(part{Type: "user", Name: new("alice")}, part{Type: "client-id", Name: new("lockstep")}), warning, `user "alice"`)
}

func TestAStagesChanges(t *testing.T) {
	stage := &graph.Stage{Name: "main", Inputs: []*graph.Input{{Name: "a"}, {Name: "b"}}, Tables: []*graph.Table{{Name: "new"}}}
	last := changelog.Commit{Inputs: []changelog.Input{{Topic: "a"}, {Topic: "job-main-redrive"}}, Tables: map[string]string{"old": "table"}}
	want := []string{"stage main: add input b", "stage main: add table new", "stage main: retire table old"}
	if got := outlineChanges("job", stage, []changelog.Commit{last, last}); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
