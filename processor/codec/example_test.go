package codec_test

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Keys sort by their first field, and then by the next, so a table can be scanned by customer.
func ExampleTuple() {
	type orderKey struct {
		Customer string
		Order    int64
	}
	keys := codec.Tuple[orderKey]()
	ninth, _ := keys.Append(nil, orderKey{"ann", 9})
	tenth, _ := keys.Append(nil, orderKey{"ann", 10})
	fmt.Println(bytes.Compare(ninth, tenth))
	// Output: -1
}

type (
	inEuros struct{ Euros int64 }
	inCents struct{ Cents int64 }
)

var cents = codec.Upgrade(2, codec.JSON[inEuros](), codec.JSON[inCents](), func(old inEuros) (inCents, error) { return inCents{100 * old.Euros}, nil })

func ExampleUpgrade() {
	fmt.Println(cents.Decode([]byte(`{"Euros":3}`)))
	// Output: {300} <nil>
}

// The release before reads what the next one writes.
func ExampleDowngrade() {
	euros := codec.Downgrade(2, codec.JSON[inEuros](), codec.JSON[inCents](), func(next inCents) (inEuros, error) { return inEuros{next.Cents / 100}, nil })
	stored, _ := cents.Append(nil, inCents{300})
	fmt.Println(euros.Decode(stored))
	// Output: {3} <nil>
}

// A codec of your own returns such an error where every record would fail. The job then stops, and sets none aside.
func ExampleMisconfigured() {
	err := fmt.Errorf("decrypting: %w", codec.Misconfigured(errors.New("no key is configured")))
	fmt.Println(codec.IsMisconfigured(err))
	// Output: true
}
