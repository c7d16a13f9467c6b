// Etl cleans sign-ups, drops those made by tests, and routes the rest by region. It keeps no state.
package main

import (
	"context"
	"fmt"
	"net/mail"
	"slices"
	"strings"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Signup is the input and the output.
type Signup struct {
	Email   string `json:"email"`
	Country string `json:"country"`
}

type record = processor.Record[string, Signup]

var (
	signups = processor.NewTopic("signups", codec.String, codec.JSON[Signup]())
	nordic  = processor.NewTopic("signups-nordic", codec.String, codec.JSON[Signup]())
	world   = processor.NewTopic("signups-world", codec.String, codec.JSON[Signup]())
)

func clean(_ context.Context, _ *processor.Tx, r record) (Signup, error) {
	address, err := mail.ParseAddress(r.Value.Email)
	if err != nil {
		return Signup{}, processor.Reject(fmt.Errorf("email %q: %w", r.Value.Email, err))
	}
	return Signup{Email: strings.ToLower(address.Address), Country: strings.ToUpper(strings.TrimSpace(r.Value.Country))}, nil
}

func etl() *processor.Job {
	job := processor.NewJob("etl")
	north, rest := processor.Map(processor.From(job, signups), clean).
		Filter(func(r record) bool { return !r.Tombstone && !strings.HasSuffix(r.Value.Email, ".test") }).
		Branch(func(r record) bool { return slices.Contains([]string{"DK", "FI", "IS", "NO", "SE"}, r.Value.Country) })
	north.To(nordic)
	rest.To(world)
	return job
}

func main() { processor.Main(etl) }
