package sink_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/repair"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/sink"
)

// These are as version 1 stores them, and must stay as they are.
const (
	fixtureOrigin = "\x01" + `{"partitions":1}`
	fixtureCommit = "\x01" + `{"stage":"sink","number":1,"inputs":[{"topic":%q,"topic_id":%q,"partitions":1,"offset":1}],"settings":{%s}}`
	fixtureAside  = "set-aside\x00%s\x00\x00\x00\x00\x00\x00\x00\x01"
)

func (r *rig) input() topics.Info {
	input, err := topics.Await(r.Context(), r.Client, r.topic.Name())
	r.must(err)
	return input
}

// writeChangelog makes it look as if the sink had committed once, after the first record.
func (r *rig) writeChangelog(settings string, entries ...*kgo.Record) {
	name := r.name + "-sink-changelog"
	_, err := topics.Changelog(name, 1).Create(r.Context(), r.Client)
	r.must(err)
	records := append([]*kgo.Record{kafkatest.Record("\x00origin", fixtureOrigin)}, entries...)
	r.Produce(name, append(records, kafkatest.Record("\x00commit", fmt.Sprintf(fixtureCommit, r.topic.Name(), r.input().ID, settings)))...)
}

// leaveStaged plays a worker that has died between a commit and its publication.
func (r *rig) leaveStaged() {
	f := r.toStore()
	r.feed("a", "b")
	r.must(os.WriteFile(filepath.Join(string(f), "0-0.staged"), []byte("staged\n"), 0o600))
	r.writeChangelog(`"receipt":"` + base64.StdEncoding.EncodeToString([]byte("0-0")) + `","sink":"store/1"`)
}

func TestAStoresVersion1OpensAndItsReceiptIsPublished(t *testing.T) {
	r := newRig(t)
	r.leaveStaged()
	r.expect("staged", "b")
}

func TestAResetKeepsAReceiptOrWarnsOfItsLoss(t *testing.T) {
	r := newRig(t)
	r.leaveStaged()
	plan, err := r.job().PlanReset(r.Context(), repair.Request{DropState: true})
	if !strings.Contains(fmt.Sprint(plan.Notes), "may not be published") {
		t.Errorf("dropping the changelog gives the notes %q, and %v", plan.Notes, err)
	}
	end, err := repair.ParseTarget("end")
	r.must(errors.Join(err, r.job().Reset(r.Context(), repair.Request{To: end}, func(repair.Plan) {})))
	r.expect("staged")
}

func TestADatabasesVersion1OpensAndWhatItListsIsNotLanded(t *testing.T) {
	r := newRig(t)
	r.toDatabase(sink.DatabaseOptions{})
	r.feed("a", "set aside", "c")
	id := r.input().ID
	r.writeChangelog(`"sink":"database/1"`, kafkatest.Record(fmt.Sprintf(fixtureAside, id[:]), "\x01"))
	r.expect("a", "c")
}

func TestAnotherVersionIsRefused(t *testing.T) {
	forBothKinds(t, func(r *rig) {
		r.feed("a", "b")
		_, kind, _ := strings.Cut(r.t.Name(), "/")
		r.writeChangelog(`"sink":"` + kind + `/2"`)
		r.expectRefusal("run the release that wrote it")
		r.must(r.holds())
	})
}
