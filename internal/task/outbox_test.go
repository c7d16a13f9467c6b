package task

import (
	"bytes"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAStoredRequestIsReadWithAndWithoutItsTrace(t *testing.T) {
	const id, marker = "0123456789abcdef", "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	for stored, cause := range map[string][]kgo.RecordHeader{
		id + "value": nil,
		marker + "\x10\x02\x16traceparent\x0400" + id + "value": {{Key: "traceparent", Value: []byte("00")}},
	} {
		want := StoredRequest{uuid.UUID([]byte(id)), []byte("value"), cause}
		got, err := ParseRequest([]byte(stored))
		if diff := cmp.Diff(want, got); diff != "" || err != nil || string(want.encode()) != stored {
			t.Errorf("%q: %v, and it is written as %q (-want +got):\n%s", stored, err, want.encode(), diff)
		}
	}
}

func FuzzStoredRequest(f *testing.F) {
	f.Add(StoredRequest{ID: uuid.Max, Cause: []kgo.RecordHeader{{Key: "k"}}}.encode())
	f.Add(make([]byte, 40))
	f.Fuzz(func(t *testing.T, stored []byte) {
		if r, err := ParseRequest(stored); err == nil && (r.ID == uuid.Nil || !bytes.HasSuffix(stored, append(r.ID[:], r.Value...))) {
			t.Errorf("%x is read as %+v", stored, r)
		}
	})
}
