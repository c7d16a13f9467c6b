package worker

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/internal/status"
)

// pageAge is how old a view of the job the page is content with. It bounds what any number of readers can cost.
const pageAge = time.Second

// overview puts together the whole job, from this worker's account and its peers'.
type overview struct {
	*process
	peers   *http.Client
	history bool
	latest  *shared[*status.Job]
	listed  []status.Member // the group as the brokers last listed it; guarded by latest's turn
}

func newOverview(p *process, peers *http.Client, history bool) *overview {
	return &overview{process: p, peers: peers, history: history, latest: newShared[*status.Job]()}
}

func (o *overview) serve(w http.ResponseWriter, r *http.Request) {
	if job, err := o.job(r.Context(), time.Now().Add(-pageAge)); err == nil {
		writeJSON(w, job)
	}
}

// job returns a view that was gathered after the given time. It must not be changed.
func (o *overview) job(ctx context.Context, after time.Time) (*status.Job, error) {
	return o.latest.get(ctx, after, func() (*status.Job, error) {
		// Others share the result, so this caller's leaving must not make every peer look unreachable.
		ctx := context.WithoutCancel(ctx)
		workers, unreachable := status.Gather(ctx, o.peers, o.config.Job, o.others(ctx), o.history)
		job := status.Combine(o.config.Job, slices.Insert(workers, 0, o.account(o.history)), unreachable)
		return &job, nil
	})
}

// others lists the group's other members. Only in a large group does the view lack some, and are the brokers asked.
func (o *overview) others(ctx context.Context) (members []status.Member) {
	w := o.current.Load()
	if w == nil {
		return nil
	}
	view, _ := w.member.View()
	if len(view.Peers) < view.Members-1 {
		ctx, cancel := context.WithTimeout(ctx, status.Patience)
		defer cancel()
		if listed, err := status.Members(ctx, w.client, o.config.Job); err == nil {
			o.listed = slices.DeleteFunc(listed, func(m status.Member) bool { return m.Instance == o.instance })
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
