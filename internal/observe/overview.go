package observe

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/status"
)

// Overview puts together the whole job, from this worker's account and its peers'.
type Overview struct {
	monitor *Monitor
	peers   *http.Client
	history bool
	latest  *loop.Shared[*status.Job]
	keys    *loop.Shared[status.HotKeys]
	listed  []status.Member // the group as the brokers last listed it; touched only while gathering
}

// NewOverview asks peers through the given client, with or without their history.
func NewOverview(monitor *Monitor, peers *http.Client, history bool) *Overview {
	return &Overview{monitor: monitor, peers: peers, history: history, latest: loop.NewShared[*status.Job](), keys: loop.NewShared[status.HotKeys]()}
}

// Job returns a view that was gathered after the given time. It must not be changed.
func (o *Overview) Job(ctx context.Context, after time.Time) (*status.Job, error) {
	return o.latest.Get(ctx, after, func() (*status.Job, error) {
		// Others share the result, so this caller's leaving must not make every peer look unreachable.
		ctx := context.WithoutCancel(ctx)
		workers, unreachable := status.Gather(ctx, o.peers, o.monitor.config.Job, o.others(ctx), o.history)
		job := status.Combine(o.monitor.config.Job, slices.Insert(workers, 0, o.monitor.Account(o.history)), unreachable)
		return &job, nil
	})
}

// HotKeys returns the whole job's, as gathered after the given time. Peers are shown the token, which must always be the same.
func (o *Overview) HotKeys(ctx context.Context, after time.Time, token string) (status.HotKeys, error) {
	return o.keys.Get(ctx, after, func() (status.HotKeys, error) {
		ctx, config := context.WithoutCancel(ctx), o.monitor.config
		job, err := o.Job(ctx, after)
		if err != nil {
			return status.HotKeys{}, err
		}
		peers := slices.DeleteFunc(slices.Clone(job.Workers), func(w status.JobWorker) bool { return w.Instance == config.Instance })
		return status.JoinKeys(o.monitor.HotKeys(), status.GatherKeys(ctx, o.peers, config.Job, token, peers)), nil
	})
}

// others lists the group's other members. Only in a large group does the view lack some, and are the brokers asked.
func (o *Overview) others(ctx context.Context) (members []status.Member) {
	worker := o.monitor.config.Look()
	if worker == nil {
		return nil
	}
	view := worker.View
	if len(view.Peers) < view.Members-1 {
		ctx, cancel := context.WithTimeout(ctx, status.Patience)
		defer cancel()
		if listed, err := status.Members(ctx, worker.Client, o.monitor.config.Job); err == nil {
			o.listed = slices.DeleteFunc(listed, func(m status.Member) bool { return m.Instance == o.monitor.config.Instance })
		}
		if o.listed != nil {
			return o.listed
		}
	}
	for _, peer := range view.Peers {
		members = append(members, status.Member{Instance: peer.Instance, Address: peer.Address})
	}
	return members
}
