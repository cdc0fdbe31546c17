package log

import (
	"bytes"
	"compress/gzip"
	"hash/crc32"
	"io"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// awkwardRecords has nil and empty in every place, timestamps that go back, and enough
// compressible bytes to span several blocks of each compression.
func awkwardRecords() []Record {
	return []Record{
		{Offset: 0, UnixMilli: 1_700_000_000_000},
		{Offset: 1, UnixMilli: 1_700_000_000_900, Key: []byte{}, Value: []byte{}},
		{Offset: 2, UnixMilli: -1, Key: []byte("key"), Value: bytes.Repeat([]byte("value "), 30_000)},
		{Offset: 3, UnixMilli: 1_699_999_999_999, Headers: []Header{
			{Key: "nil"}, {Key: "empty", Value: []byte{}}, {Key: "", Value: []byte("v")}, {Key: "nil"},
		}},
	}
}

// kafkaBatch describes the records as franz-go does, uncompressed.
func kafkaBatch(records []Record) kmsg.RecordBatch {
	k := kmsg.RecordBatch{Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: int32(len(records))}
	for i, r := range records {
		if i == 0 {
			k.FirstTimestamp, k.MaxTimestamp = r.UnixMilli, r.UnixMilli
		}
		k.MaxTimestamp, k.LastOffsetDelta = max(k.MaxTimestamp, r.UnixMilli), int32(r.Offset)
		kr := kmsg.Record{TimestampDelta64: r.UnixMilli - k.FirstTimestamp, OffsetDelta: int32(r.Offset), Key: r.Key, Value: r.Value}
		for _, h := range r.Headers {
			kr.Headers = append(kr.Headers, kmsg.Header{Key: h.Key, Value: h.Value})
		}
		kr.Length = int32(len(kr.AppendTo(nil)) - 1)
		k.Records = kr.AppendTo(k.Records)
	}
	return k
}

// kafkaEncode sets k's length and CRC, and has franz-go encode it.
func kafkaEncode(k kmsg.RecordBatch) Batch {
	k.Length = int32(len(k.AppendTo(nil)) - 12)
	k.CRC = int32(crc32.Checksum(k.AppendTo(nil)[21:], crc32.MakeTable(crc32.Castagnoli)))
	return k.AppendTo(nil)
}

// foreignCompressor compresses as some other client might.
type foreignCompressor struct {
	compression Compression
	compress    func([]byte) []byte
}

func foreignCompressors() map[string]foreignCompressor {
	return map[string]foreignCompressor{
		"none":          {NoCompression, bytes.Clone},
		"gzip":          {Gzip, streamCompressor(gzip.NewWriter)},
		"raw snappy":    {Snappy, func(p []byte) []byte { return snappy.Encode(nil, p) }},
		"xerial snappy": {Snappy, func(p []byte) []byte { return xerial.Encode(nil, p) }},
		"lz4":           {LZ4, streamCompressor(lz4.NewWriter)},
		"streamed zstd": {Zstd, streamCompressor(newTestZstdWriter)},
		"zstd in frames": {Zstd, func(p []byte) []byte {
			w := newTestZstdWriter(nil)
			return w.EncodeAll(p[len(p)/2:], w.EncodeAll(p[:len(p)/2], nil))
		}},
	}
}

func newTestZstdWriter(w io.Writer) *zstd.Encoder {
	encoder, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	return encoder
}

func streamCompressor[W io.WriteCloser](newWriter func(io.Writer) W) func([]byte) []byte {
	return func(p []byte) []byte {
		var out bytes.Buffer
		_ = writeAndClose(newWriter(&out), p)
		return out.Bytes()
	}
}

func (f foreignCompressor) encode(k kmsg.RecordBatch) Batch {
	k.Attributes, k.Records = int16(f.compression), f.compress(k.Records)
	return kafkaEncode(k)
}

func foreignDecompress(compression Compression, p []byte) ([]byte, error) {
	switch compression {
	case Gzip:
		r, err := gzip.NewReader(bytes.NewReader(p))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(r)
	case Snappy:
		return xerial.Decode(p)
	case LZ4:
		return io.ReadAll(lz4.NewReader(bytes.NewReader(p)))
	case Zstd:
		return zstd.DecodeTo(nil, p)
	}
	return p, nil
}

func TestBuilderWritesWhatFranzGoWrites(t *testing.T) {
	for compression := range Zstd + 1 {
		t.Run(compression.String(), func(t *testing.T) {
			b, err := builderOf(awkwardRecords()).Finish(NewCodec(), compression, &Producer{ID: 7, Epoch: 8, Sequence: 9})
			require.NoError(t, err)
			b.stamp(100, 3)

			var got kmsg.RecordBatch
			require.NoError(t, got.ReadFrom(b))
			records, err := foreignDecompress(compression, got.Records)
			require.NoError(t, err)

			want := kafkaBatch(awkwardRecords())
			require.Equal(t, want.Records, records)
			want.FirstOffset, want.PartitionLeaderEpoch = 100, 3
			want.ProducerID, want.ProducerEpoch, want.FirstSequence = 7, 8, 9
			want.Attributes, want.Records = int16(compression), got.Records
			require.Equal(t, kafkaEncode(want), b)
		})
	}
}

func TestCodecReadsWhatFranzGoWrites(t *testing.T) {
	for name, foreign := range foreignCompressors() {
		t.Run(name, func(t *testing.T) {
			b := foreign.encode(kafkaBatch(awkwardRecords()))
			require.NoError(t, NewCodec().Validate(b))
			got, err := decodeAll(NewCodec(), b)
			require.NoError(t, err)
			require.Equal(t, awkwardRecords(), got)
		})
	}
}

func TestLogAppendTimeOverridesEveryRecordsTimestamp(t *testing.T) {
	k := kafkaBatch(awkwardRecords())
	k.Attributes, k.MaxTimestamp = 1<<3, 42
	require.NoError(t, NewCodec().Validate(kafkaEncode(k)))
	want := awkwardRecords()
	for i := range want {
		want[i].UnixMilli = 42
	}
	got, err := decodeAll(NewCodec(), kafkaEncode(k))
	require.NoError(t, err)
	require.Equal(t, want, got)
}
