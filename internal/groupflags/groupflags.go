// Package groupflags words the errors of package coordinator for programs that have Lockstep's flags.
package groupflags

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/lockstep-streams/lockstep/coordinator"
)

// defaultSession is what a session timeout of zero stands for.
const defaultSession = 10 * time.Second

// Explain names the flag that mends a member's error, if one does. Other errors are returned as they are.
func Explain(err error, sessionTimeout time.Duration) error {
	stopped, ok := errors.AsType[*coordinator.Error](err)
	if !ok {
		return err
	}
	var remedy string
	switch {
	case errors.Is(err, coordinator.ErrTwin):
		return fmt.Errorf("group %q, instance %q: %w; give each worker its own --instance-id and state directory",
			stopped.Group, stopped.Instance, stopped.Err)
	case errors.Is(err, coordinator.ErrOldBuild):
		remedy = "workers of Lockstep's first release cannot share a job that uses event time, or whose inputs, tables or stages change, " +
			"so stop all workers of the old build first; " +
			"if there are none, a `lockstep reset` is running or other consumers are using the group"
	case errors.Is(err, kerr.InvalidSessionTimeout):
		remedy = fmt.Sprintf("set --session-timeout, now %v, between the broker's group.min.session.timeout.ms and group.max.session.timeout.ms",
			cmp.Or(sessionTimeout, defaultSession))
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		remedy = "a `lockstep reset`, a rescale or another repair is running or has just been killed, or consumers that are not Lockstep workers are using the group; " +
			"a stopped Kafka Streams application stays in it for 45 s; wait, stop them, or choose another --job, which starts without this group's offsets"
	case errors.Is(err, kerr.InvalidGroupID):
		remedy = "choose another --job"
	default:
		return err
	}
	return fmt.Errorf("group %q: %s: %w", stopped.Group, remedy, stopped.Err)
}
