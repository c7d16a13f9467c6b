package repair

import (
	"fmt"

	"github.com/lockstep-streams/lockstep/internal/sinkformat"
)

// checkSink keeps a reset from seeming to move a sink whose offsets are in its database, and says what dropping a sink's changelog loses.
func (p *planner) checkSink() error {
	inDatabase := false
	for _, st := range p.stages {
		for _, t := range st.tasks {
			inDatabase = inDatabase || t.Last.Settings[sinkformat.Setting] == sinkformat.Database
			if p.DropState && t.Last.Settings[sinkformat.Setting] == sinkformat.Store && t.Last.Settings[sinkformat.Receipt] != "" {
				p.note("The sink's last commit may not be published yet, and would then be lost. Run the sink once before this.")
			}
		}
	}
	switch {
	case inDatabase && !p.DropState:
		return fmt.Errorf("%s is a sink that keeps its offsets in its database: stop it, and change them there", p.name)
	case inDatabase:
		p.note("The sink keeps its offsets in its database, and they do not move. It only forgets which records it has set aside.")
	}
	return nil
}
