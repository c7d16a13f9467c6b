package task

import (
	"errors"
	"reflect"
	"testing"

	"github.com/lockstep-streams/lockstep/state"
)

// Version 1, as released.
const storedHandedOver = "\x01\x01\x06\x52\xd0\x0f\x01value"

func TestAStoredHandedOverRecordIsRead(t *testing.T) {
	want := HandedOver{Partition: 3, Offset: 41, Timestamp: 1000, Mark: -1, Value: []byte("value")}
	if got, err := ParseHandedOver([]byte(storedHandedOver)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v (%v), want %+v", got, err, want)
	}
	want.InOrder = true
	if got, err := ParseHandedOver([]byte("\x01\x03" + storedHandedOver[2:])); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v (%v), want %+v", got, err, want)
	}
	if _, err := ParseHandedOver([]byte("\x02" + storedHandedOver[1:])); !errors.Is(err, state.ErrFormat) {
		t.Errorf("a later version gave %v", err)
	}
}

func FuzzHandedOver(f *testing.F) {
	f.Add([]byte(storedHandedOver))
	f.Add(HandedOver{}.Append(nil))
	f.Add(HandedOver{Value: []byte{}}.Append(nil))
	f.Fuzz(func(t *testing.T, raw []byte) {
		first, err := ParseHandedOver(raw)
		if err != nil {
			return
		}
		if again, err := ParseHandedOver(first.Append(nil)); err != nil || !reflect.DeepEqual(first, again) {
			t.Errorf("%+v came back as %+v (%v)", first, again, err)
		}
	})
}
