package beside

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"github.com/google/uuid"

	"github.com/lockstep-streams/lockstep/internal/statedir"
	"github.com/lockstep-streams/lockstep/state"
)

// maxSlots is how many workers of one name can keep their identities under one directory.
const maxSlots = 64

// Self is who a worker of a sink or a source is.
type Self struct {
	Instance string
	// Dir is a directory that no other running worker uses, or empty if there is none.
	Dir string

	locked *statedir.Directory
}

// Identity returns the instance id that was given, or else one that is kept under the state directory. A worker that
// was killed so gets its tasks back as soon as it restarts. Without a directory that it can write, the id is random,
// which costs such a restart one session timeout.
func Identity(stateDir, name, instanceID string) Self {
	if cache, err := os.UserCacheDir(); stateDir == "" && err == nil {
		stateDir = filepath.Join(cache, "lockstep")
	}
	for slot := 0; stateDir != "" && slot < maxSlots; slot++ {
		dir, err := statedir.Lock(filepath.Join(stateDir, "beside", name, strconv.Itoa(slot)))
		if err == nil {
			return Self{Instance: cmp.Or(instanceID, dir.Instance()), Dir: dir.Path(), locked: dir}
		} else if !errors.Is(err, state.ErrInUse) {
			break
		}
	}
	return Self{Instance: cmp.Or(instanceID, uuid.NewString())}
}

// Release lets another worker have the identity.
func (s Self) Release() {
	if s.locked != nil {
		_ = s.locked.Unlock() // The lock ends with the process in any case.
	}
}
