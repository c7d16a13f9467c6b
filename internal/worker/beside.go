package worker

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/failure"
)

// LeastMemory is the smallest Config.Memory.
const LeastMemory = leastMemory

// Complete is for sinks and sources, which take a job's configuration. It fills in the defaults and checks the result.
func (c Config) Complete() (Config, error) {
	c = c.withDefaults()
	return c, c.check()
}

// ClientOptions is how a job's clients connect, for a configuration that is complete.
func (c Config) ClientOptions(trouble *failure.Log) []kgo.Opt { return clientOptions(c, trouble) }
