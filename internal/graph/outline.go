package graph

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// Outline is a short hash of the plan's stages, with what each reads and stores. Builds of one outline can take turns
// at a task. Builds of two cannot: the one that lacks an input, a table or a re-key would pass records by.
//
// Handlers, outputs, settings and stored types are no part of it, and nor is the order of declarations. If Lockstep
// changes what goes into it, every job's next release rolls out as if its outline had changed.
func (p *Plan) Outline() string {
	var facts []string
	for _, s := range p.Stages {
		for _, in := range s.Inputs {
			fact := fmt.Sprintf("%s reads %q for %q", s.Name, in.Name, in.Fills)
			if in.Rekey {
				fact += fmt.Sprintf(" from %s by %s", in.Writers[0].Name, in.Rule())
			}
			facts = append(facts, fact)
		}
		for _, t := range s.Tables {
			facts = append(facts, fmt.Sprintf("%s stores %q as %q", s.Name, t.Name, t.Shape))
		}
	}
	slices.Sort(facts)
	sum := sha256.Sum256([]byte(strings.Join(facts, "\n")))
	return hex.EncodeToString(sum[:6])
}
