package fetch

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// MaxBatchBytes is the largest size to which one batch may decompress.
const MaxBatchBytes = 128 << 20

// maxPooledBytes keeps a rare huge batch from staying in memory.
const maxPooledBytes = 4 << 20

var idleBuffers sync.Pool

// buffers recycles the space into which batches are decompressed. It implements [kgo.PoolDecompressBytes].
type buffers struct{}

func (buffers) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte {
	if b, ok := idleBuffers.Get().(*[]byte); ok {
		return *b
	}
	return nil
}

func (buffers) PutDecompressBytes(b []byte) {
	if cap(b) > 0 && cap(b) <= maxPooledBytes {
		kept := b
		idleBuffers.Put(&kept)
	}
}

// decompressor is taken from a client that never connects, since only a client's decompressor has a size limit.
var decompressor = sync.OnceValue(func() kgo.Decompressor {
	client, err := kgo.NewClient(kgo.WithPools(buffers{}), kgo.MaxDecompressBatchBytes(MaxBatchBytes))
	if err != nil {
		panic(err) // The options are constants.
	}
	defer client.Close()
	return client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
})
