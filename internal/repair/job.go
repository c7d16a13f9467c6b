package repair

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/names"
)

// patience bounds each wait for the brokers. It outlasts a dead worker's transaction.
const patience = 45 * time.Second

// Job is a job as its cluster knows it.
type Job struct {
	name     string
	connect  []kgo.Opt
	client   *kgo.Client
	admin    *kadm.Client
	fetching *kgo.Client
	fetcher  *fetch.Fetcher
}

// Open returns the job of that name on the client's cluster. It makes further clients with the same options, and
// contacts nobody yet. Closing the Job does not close the client.
func Open(client *kgo.Client, name string) (*Job, error) {
	if err := names.Check("job", name); err != nil {
		return nil, err
	}
	j := &Job{name: name, connect: client.Opts(), client: client, admin: kadm.NewClient(client)}
	var err error
	if j.fetching, err = kgo.NewClient(j.connect...); err != nil {
		return nil, err
	}
	j.fetcher = fetch.New(j.fetching, fetch.Options{})
	return j, nil
}

// Close ends the Job's own clients.
func (j *Job) Close() {
	j.fetcher.Close()
	j.fetching.Close()
}

// between returns what an internal topic's name, in any generation, holds between the job's name and the suffix.
func (j *Job) between(topic, suffix string) (string, bool) {
	rest, prefixed := strings.CutPrefix(names.Plain(j.name, topic), j.name+"-")
	middle, suffixed := strings.CutSuffix(rest, suffix)
	return middle, prefixed && suffixed && middle != ""
}

// internal reports whether one of the job's inputs is a topic of its own: a re-key's, a redrive topic or a
// handover topic.
func (j *Job) internal(input string) bool {
	_, rekey := j.between(input, "-repartition")
	return rekey || j.redrives(input) || names.IsHandover(j.name, input)
}

func (j *Job) redrives(input string) bool {
	_, redrive := j.between(input, "-redrive")
	return redrive
}

// members waits for the group's coordinator, which a new cluster has yet to elect.
func (j *Job) members(ctx context.Context) ([]kadm.DescribedGroupMember, error) {
	return failure.RetryBriefly(ctx, patience, func() ([]kadm.DescribedGroupMember, error) {
		groups, err := j.admin.DescribeGroups(ctx, j.name)
		if err == nil {
			err = groups[j.name].Err
		}
		if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return nil, fmt.Errorf("listing the members of group %s: %w", j.name, err)
		}
		return groups[j.name].Members, nil
	})
}

// errNotYet is for a change that the brokers have accepted and do not show yet.
var errNotYet = failure.Mark(failure.Retryable, errors.New("the brokers do not show the change"))

func (j *Job) generation(ctx context.Context) (changelog.Generation, error) {
	return failure.RetryBriefly(ctx, patience, func() (changelog.Generation, error) { return layout.ReadGeneration(ctx, j.client, j.name) })
}
