package deadletter

import (
	"testing"
)

func TestTheOriginOfVersion1IsRead(t *testing.T) {
	const stored = "\x01\x08payments\x02\xa9\x46"
	want := Origin{"payments", 2, 9001}
	if got := ParseOrigin([]byte(stored)); got != want || string(want.Append(nil)) != stored {
		t.Errorf("read %v, and wrote %q", got, want.Append(nil))
	}
	for cut := range len(stored) {
		if got := ParseOrigin([]byte(stored[:cut])); got != (Origin{}) {
			t.Errorf("its first %d bytes are read as %v", cut, got)
		}
	}
}

func FuzzOrigin(f *testing.F) {
	f.Add(Origin{"t", 1 << 30, 1 << 62}.Append(nil))
	f.Add([]byte{2, 1, 't', 0, 0})
	f.Fuzz(func(t *testing.T, value []byte) {
		if o := ParseOrigin(value); o.Partition < 0 || o.Offset < 0 || ParseOrigin(o.Append(nil)) != o {
			t.Errorf("%x is read as %+v", value, o)
		}
	})
}
