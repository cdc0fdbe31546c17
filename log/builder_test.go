package log

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/replog/replog/internal/errcode"
)

func builderOf(records []Record) *Builder {
	var b Builder
	for _, r := range records {
		b.Add(r)
	}
	return &b
}

func TestAnyRecordsRoundTripAtTheSizeForetold(t *testing.T) {
	c := NewCodec()
	field := rapid.OneOf(rapid.Just([]byte(nil)), rapid.Map(rapid.IntRange(0, 9000), func(n int) []byte { return make([]byte, n) }))
	var builder Builder
	rapid.Check(t, func(t *rapid.T) {
		builder.Reset(builder.buf)
		records := make([]Record, rapid.IntRange(1, 70).Draw(t, "count"))
		for i := range records {
			r := Record{Offset: int64(i), UnixMilli: rapid.Int64().Draw(t, "time"), Key: field.Draw(t, "key"), Value: field.Draw(t, "value")}
			for range rapid.IntRange(0, 2).Draw(t, "headers") {
				r.Headers = append(r.Headers, Header{Key: rapid.String().Draw(t, "name"), Value: field.Draw(t, "header")})
			}
			records[i] = r
			foretold := builder.SizeWith(r)
			builder.Add(r)
			require.Equal(t, foretold, builder.Size())
		}
		require.Equal(t, len(records), builder.Count())
		b, err := builder.Finish(c, Compression(rapid.IntRange(0, 4).Draw(t, "compression")), nil)
		require.NoError(t, err)
		require.Equal(t, b.Compression() == NoCompression, len(b) == builder.Size())
		require.NoError(t, c.Validate(b))
		got, err := decodeAll(c, b)
		require.NoError(t, err)
		require.Equal(t, records, got)
	})
}

func TestFinishLeavesIncompressibleRecordsAlone(t *testing.T) {
	value := make([]byte, 1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	for compression := range Zstd + 1 {
		b, err := builderOf([]Record{{Value: value}}).Finish(NewCodec(), compression, nil)
		require.NoError(t, err)
		require.Equal(t, kafkaEncode(kafkaBatch([]Record{{Value: value}})), b)
	}
}

func TestFinishRefusesByName(t *testing.T) {
	_, err := new(Builder).Finish(nil, NoCompression, nil)
	require.ErrorIs(t, err, ErrInvalidBatch)
	_, err = builderOf(twoSmallRecords()).Finish(nil, Gzip, nil)
	require.ErrorIs(t, err, errcode.ErrInvalidConfig)
	_, err = builderOf(twoSmallRecords()).Finish(NewCodec(), Zstd+1, nil)
	require.ErrorIs(t, err, errcode.ErrInvalidConfig)
	_, err = builderOf([]Record{{Headers: make([]Header, MaxRecordHeaders+1)}, {}}).Finish(nil, NoCompression, nil)
	require.ErrorIs(t, err, ErrBatchTooLarge)
	require.ErrorContains(t, err, "MaxRecordHeaders")
	_, err = builderOf([]Record{{Value: make([]byte, MaxBatchBytes)}}).Finish(NewCodec(), Zstd, nil)
	require.ErrorIs(t, err, ErrBatchTooLarge)
	require.ErrorContains(t, err, "MaxBatchBytes")
}
