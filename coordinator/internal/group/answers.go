package group

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/saslerr"
)

// ErrTwin reports that another process has joined under this member's instance id.
var ErrTwin = errors.New("another worker has taken this instance id")

// ErrOldBuild reports that a member which excludes the first release was not admitted to the group.
var ErrOldBuild = errors.New("the group has members of an older build, or others that this one cannot work with")

// errNewProtocol explains an unreadable assignment in a group without a leader: under that protocol the broker assigns.
var errNewProtocol = errors.New("it is in use by consumers with group.protocol=consumer; stop them, or choose another group")

var errNoAssignment = errors.New("the leader sent no assignment")

// maxUnansweredJoins bounds how often two real twins can take the membership from each other before one of them stops.
const maxUnansweredJoins = 3

// Outcome is what an answer meant, for logs and metrics.
type Outcome struct {
	Cause    string // if not empty, a round has ended
	Took     time.Duration
	Retrying error // the request failed and will be retried
}

// Answered hands over the response to a request, or the error that came in its place. An answer to any request
// but the latest is ignored: a late refusal must not undo a newer membership.
func (m *Machine) Answered(now time.Time, req kmsg.Request, resp kmsg.Response, err error) Outcome {
	if req != m.awaited {
		return Outcome{}
	}
	m.awaited = nil
	if err != nil {
		if join, ok := req.(*kmsg.JoinGroupRequest); ok && join.MemberID == "" {
			m.unansweredJoins = min(m.unansweredJoins+1, maxUnansweredJoins)
		}
		return m.failed(now, err)
	}
	switch resp := resp.(type) {
	case *kmsg.JoinGroupResponse:
		return m.joinAnswered(now, resp)
	case *kmsg.SyncGroupResponse:
		return m.syncAnswered(now, resp)
	case *kmsg.HeartbeatResponse:
		if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
			return m.failed(now, err)
		}
		m.backoff.Reset()
		m.sendAt = now.Add(m.heartbeatInterval(now))
	}
	return Outcome{}
}

func (m *Machine) joinAnswered(now time.Time, resp *kmsg.JoinGroupResponse) Outcome {
	switch err := kerr.ErrorForCode(resp.ErrorCode); {
	case errors.Is(err, kerr.MemberIDRequired):
		m.forgetMemberID()
		m.memberID = resp.MemberID
		m.rejoin(now)
	case err != nil:
		return m.failed(now, err)
	default:
		m.excludedAt = time.Time{}
		m.enter(resp.MemberID, resp.Generation)
		m.leader, m.leaderID = resp.LeaderID == resp.MemberID, resp.LeaderID
		m.sync(now, resp)
	}
	return Outcome{}
}

func (m *Machine) syncAnswered(now time.Time, resp *kmsg.SyncGroupResponse) Outcome {
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return m.failed(now, err)
	}
	if len(resp.MemberAssignment) == 0 {
		return m.failed(now, errNoAssignment)
	}
	a, err := DecodeAssignment(resp.MemberAssignment)
	if err != nil && m.leaderID == "" {
		err = errNewProtocol
	}
	if err == nil && a.Refused {
		err = fmt.Errorf("%w: the leader does not know format version %d", ErrFormat, formatVersion)
	}
	if err == nil && a.Running == "" && waits(m.cfg.Outline, m.running) {
		err = fmt.Errorf("%w: its leader would let two outlines run together", ErrOldBuild)
	}
	if err != nil {
		m.stop(err)
		return Outcome{}
	}
	if a.Ticket != m.joined.Ticket {
		// The broker gave a restarted member its predecessor's assignment, with no round. The tasks can start at
		// once: this generation grants them to nobody else, and the predecessor's member id is fenced. What was
		// done belongs to an earlier run, though, and the leader has yet to see this process's report.
		a.Done, a.Cause = nil, CauseRestart
		m.RequestRound(CauseRestart)
	}
	leavesOrphans := m.accept(&a, &m.joined, m.leader)
	if leavesOrphans {
		m.RequestRound(CauseHandover)
	}
	// The leader ignores "warm" from a member that missed a generation, and tells it to warm that copy. The worker has
	// reported it warm already and will not ask again, so the member asks for it.
	if slices.ContainsFunc(m.view.Warming, func(task TaskID) bool { return m.copies[task].Warm }) {
		m.RequestRound(CauseWarm)
	}
	outcome := Outcome{Cause: a.Cause, Took: now.Sub(m.roundBegan)}
	m.becomeStable(now, a.FollowUp)
	return outcome
}

func (m *Machine) becomeStable(now time.Time, followUp bool) {
	m.phase, m.cause, m.stableSince = stable, "", now
	m.roundBegan, m.hurryUntil = time.Time{}, time.Time{}
	m.backoff.Reset()
	if followUp {
		m.hurryUntil = now.Add(hurrySpan)
	}
	if followUp && m.leader {
		// A member asks for the follow-up when it has released all its revoked tasks. One that is stuck must
		// not keep the others without an owner for ever.
		m.roundAt, m.roundAtFor = now.Add(m.cfg.SessionTimeout/2), CauseHandover
	}
	m.sendAt = now.Add(m.heartbeatInterval(now))
}

func (m *Machine) failed(now time.Time, err error) Outcome {
	if m.cfg.ExcludeFirstRelease && errors.Is(err, kerr.InconsistentGroupProtocol) {
		return m.excluded(now, err)
	}
	if isFatal(err) {
		m.stop(err)
		return Outcome{}
	}
	switch {
	case errors.Is(err, kerr.FencedInstanceID):
		return m.fenced(now)
	case errors.Is(err, kerr.RebalanceInProgress), errors.Is(err, kerr.IllegalGeneration):
		m.rejoin(now)
		return Outcome{}
	case errors.Is(err, kerr.UnknownMemberID) && m.memberID != "":
		m.forgetMemberID()
		m.rejoin(now)
		return Outcome{Retrying: fmt.Errorf("this worker lost its membership and its tasks: %w", err)}
	case m.phase == stable:
		m.sendAt = now.Add(m.backoff.NextBackOff())
	default:
		m.rejoin(now.Add(m.backoff.NextBackOff()))
	}
	return Outcome{Retrying: err}
}

// excluded handles a group that has no protocol in common with this member. The members in the way may have been
// stopped already, since a static member stays until its session ends. So the refusal counts only after a session.
func (m *Machine) excluded(now time.Time, refusal error) Outcome {
	if m.excludedAt.IsZero() {
		m.excludedAt = now
	}
	err := fmt.Errorf("%w: %w", ErrOldBuild, refusal)
	if now.Sub(m.excludedAt) > m.cfg.SessionTimeout {
		m.stop(err)
		return Outcome{}
	}
	m.rejoin(now.Add(m.backoff.NextBackOff()))
	return Outcome{Retrying: fmt.Errorf("stop all workers of the old build first; waiting for their sessions to end: %w", err)}
}

// fenced handles the news that the instance id belongs to another member id. Usually a twin has taken it, and this
// member must stop. In two cases the other member id may be this worker's own, so it joins again:
//
//   - This member id has not been through a round yet. A new coordinator knows only what the last completed round
//     stored, so it may still hold the member id from before a restart.
//   - One of this member's first joins got no answer. The broker lets in whichever join arrives last, even one that
//     the network held up.
func (m *Machine) fenced(now time.Time) Outcome {
	if m.view.MemberID == "" {
		m.forgetMemberID()
		m.rejoin(now.Add(m.backoff.NextBackOff()))
		return Outcome{Retrying: fmt.Errorf("this worker lost its membership before it was stored: %w", kerr.FencedInstanceID)}
	}
	if m.unansweredJoins == 0 {
		m.stop(ErrTwin)
		return Outcome{}
	}
	m.unansweredJoins--
	m.forgetMemberID()
	m.rejoin(now)
	return Outcome{Retrying: fmt.Errorf("this worker lost its membership and its tasks, perhaps to a late join of its own: %w", kerr.FencedInstanceID)}
}

// isFatal reports a refusal that only an operator can mend.
func isFatal(err error) bool {
	return !saslerr.Retryable(err) && slices.ContainsFunc([]error{
		kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.SaslAuthenticationFailed,
		kerr.InvalidSessionTimeout, kerr.InconsistentGroupProtocol, kerr.InvalidGroupID, kerr.UnsupportedVersion,
	}, func(fatal error) bool { return errors.Is(err, fatal) })
}
