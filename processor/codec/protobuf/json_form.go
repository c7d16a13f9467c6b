package protobuf

import (
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/lockstep-streams/lockstep/internal/jsonform"
)

// JSONForm is Protobuf's own mapping to JSON, with the fields that are zero.
func (messageCodec[M]) JSONForm() jsonform.Typed[M] {
	return jsonform.Typed[M]{
		Marshal: func(m M) ([]byte, error) {
			return protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(m)
		},
		Unmarshal: func(text []byte) (none M, err error) {
			m := none.ProtoReflect().Type().New().Interface()
			return m.(M), protojson.Unmarshal(text, m)
		},
		Equal: func(a, b M) bool { return proto.Equal(a, b) },
	}
}
