package log

import (
	"bytes"
	"encoding/binary"
	"io"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/klauspost/compress/s2"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func decodeAll(c *Codec, b Batch) (records []Record, err error) {
	for r, err := range c.Records(b) {
		if err != nil {
			return records, err
		}
		records = append(records, r)
	}
	return records, nil
}

func TestValidateRefusesWhatAProducerMayNotSend(t *testing.T) {
	for name, spoil := range map[string]func(k *kmsg.RecordBatch){
		"transactional":     func(k *kmsg.RecordBatch) { k.Attributes = 1 << 4 },
		"control":           func(k *kmsg.RecordBatch) { k.Attributes = 1 << 5 },
		"delete horizon":    func(k *kmsg.RecordBatch) { k.Attributes = 1 << 6 },
		"empty":             func(k *kmsg.RecordBatch) { *k = kafkaBatch(nil) },
		"gap":               func(k *kmsg.RecordBatch) { *k = kafkaBatch([]Record{{Offset: 0}, {Offset: 2}}) },
		"repeated offset":   func(k *kmsg.RecordBatch) { *k = kafkaBatch([]Record{{Offset: 1}, {Offset: 1}}) },
		"offset past last":  func(k *kmsg.RecordBatch) { *k = kafkaBatch([]Record{{Offset: 1}}); k.LastOffsetDelta = 0 },
		"missing record":    func(k *kmsg.RecordBatch) { k.NumRecords, k.LastOffsetDelta = 3, 2 },
		"extra record":      func(k *kmsg.RecordBatch) { k.NumRecords, k.LastOffsetDelta = 1, 0 },
		"timestamp too low": func(k *kmsg.RecordBatch) { k.MaxTimestamp-- },
		"timestamp too big": func(k *kmsg.RecordBatch) { k.MaxTimestamp++ },
		"negative sequence": func(k *kmsg.RecordBatch) { k.ProducerID, k.ProducerEpoch = 1, 0 },
		"negative epoch":    func(k *kmsg.RecordBatch) { k.ProducerID, k.FirstSequence = 1, 0 },
	} {
		k := kafkaBatch(twoSmallRecords())
		spoil(&k)
		require.NoError(t, kafkaEncode(k).Verify(), name)
		require.ErrorIs(t, NewCodec().Validate(kafkaEncode(k)), ErrInvalidBatch, name)
	}
	b := kafkaEncode(kafkaBatch(twoSmallRecords()))
	b[len(b)-1]++
	require.ErrorContains(t, NewCodec().Validate(b), "CRC")
}

func TestMalformedRecordsAreRefused(t *testing.T) {
	// Length, attributes, timestamp, offset, key, value, header count; 1 is -1 and 2n is n.
	const sound = "\x0c\x00\x00\x00\x01\x01\x00"
	k := kafkaBatch([]Record{{}})
	require.Equal(t, sound, string(k.Records))
	for name, record := range map[string]string{
		"nothing":               "",
		"only a length":         "\x0c",
		"cut short":             sound[:6],
		"length too small":      "\x0a" + sound[1:],
		"length too large":      "\x0e" + sound[1:] + "\x00",
		"overlong length":       "\x8c\x80\x80\x80\x80\x00" + sound[1:],
		"negative offset":       "\x0c\x00\x00\x01\x01\x01\x00",
		"key length of -2":      "\x0c\x00\x00\x00\x03\x01\x00",
		"value past the end":    "\x0c\x00\x00\x00\x01\x7e\x00",
		"negative header count": "\x0c\x00\x00\x00\x01\x01\x01",
		"absent headers":        "\x14\x00\x00\x00\x01\x01\xfe\xff\xff\xff\x0f",
		"nil header key":        "\x10\x00\x00\x00\x01\x01\x02\x01\x01",
	} {
		k.Records = []byte(record)
		require.ErrorIs(t, NewCodec().Validate(kafkaEncode(k)), ErrInvalidBatch, name)
		_, err := decodeAll(NewCodec(), kafkaEncode(k))
		require.ErrorIs(t, err, ErrInvalidBatch, name)
	}
}

func TestHeadersAreAcceptedUpToTheLimit(t *testing.T) {
	for count, want := range map[int]error{MaxRecordHeaders: nil, MaxRecordHeaders + 1: ErrBatchTooLarge} {
		b := kafkaEncode(kafkaBatch([]Record{{Headers: make([]Header, count)}}))
		require.ErrorIs(t, NewCodec().Validate(b), want)
		_, err := decodeAll(NewCodec(), b)
		require.ErrorIs(t, err, want)
	}
}

func TestRecordsStepsOverWhatCompactionRemoved(t *testing.T) {
	k := kafkaBatch([]Record{{Offset: 2}, {Offset: 5}})
	k.FirstOffset, k.LastOffsetDelta = 100, 9
	got, err := decodeAll(NewCodec(), kafkaEncode(k))
	require.NoError(t, err)
	require.Equal(t, []Record{{Offset: 102}, {Offset: 105}}, got)

	k.NumRecords, k.Records = 0, nil
	for compression := range Zstd + 1 {
		k.Attributes = int16(compression)
		require.NoError(t, kafkaEncode(k).Verify())
		got, err = decodeAll(NewCodec(), kafkaEncode(k))
		require.NoError(t, err)
		require.Empty(t, got)
	}
}

func TestRecordsMayBeKeptAppendedToAndAbandoned(t *testing.T) {
	c := NewCodec()
	for name, foreign := range foreignCompressors() {
		b := foreign.encode(kafkaBatch(twoSmallRecords()))
		kept, err := decodeAll(c, b)
		require.NoError(t, err)
		_ = append(kept[0].Key, "overflow"...)
		for _, err := range c.Records(foreign.encode(kafkaBatch([]Record{{}, {Offset: 1}}))) {
			require.NoError(t, err)
			break
		}
		require.Equal(t, twoSmallRecords(), kept, name)
	}
}

func TestDamagedCompressionIsRefusedAndSpoilsNoLaterBatch(t *testing.T) {
	c := NewCodec()
	for name, foreign := range foreignCompressors() {
		k := kafkaBatch(awkwardRecords())
		whole := foreign.compress(k.Records)
		k.Attributes = int16(foreign.compression)
		for _, k.Records = range [][]byte{nil, whole[:3], whole[:18], whole[:len(whole)/2], []byte("not compressed at all")} {
			err := c.Validate(kafkaEncode(k))
			require.ErrorIs(t, err, ErrInvalidBatch, name)
			require.NotErrorIs(t, err, io.EOF, name)
		}
		k.Records = whole
		require.NoError(t, c.Validate(kafkaEncode(k)), name)
	}
}

func TestDialectsThatKafkaClientsCannotReadAreRefused(t *testing.T) {
	for name, foreign := range map[string]foreignCompressor{
		"s2": {Snappy, func(p []byte) []byte { return s2.Encode(nil, p) }},
		"legacy lz4": {LZ4, streamCompressor(func(w io.Writer) *lz4.Writer {
			legacy := lz4.NewWriter(w)
			require.NoError(t, legacy.Apply(lz4.LegacyOption(true)))
			return legacy
		})},
	} {
		require.ErrorIs(t, NewCodec().Validate(foreign.encode(kafkaBatch(awkwardRecords()))), ErrInvalidBatch, name)
	}
}

func TestEveryCompressionExpandsUpToItsLimitAndNoFurther(t *testing.T) {
	const limit = 300_000
	text := bytes.Repeat([]byte("text"), limit)
	for name, foreign := range foreignCompressors() {
		if foreign.compression == NoCompression {
			continue
		}
		z := compressor{limit: limit}
		for _, size := range []int{len(text), limit + 1} {
			_, err := z.decompress(foreign.compression, foreign.compress(text[:size]))
			require.ErrorIs(t, err, ErrBatchTooLarge, name)
			require.LessOrEqual(t, cap(z.out), limit+1, name)
		}
		out, err := z.decompress(foreign.compression, foreign.compress(text[:limit]))
		require.NoError(t, err, name)
		require.True(t, bytes.Equal(text[:limit], out), name)
	}
}

func TestExpansionPastTheLimitIsRefusedByName(t *testing.T) {
	k := kafkaBatch([]Record{{}})
	k.Attributes, k.Records = int16(Snappy), binary.AppendUvarint(nil, MaxDecompressedBytes+1)
	_, readErr := decodeAll(NewCodec(), kafkaEncode(k))
	for _, err := range []error{NewCodec().Validate(kafkaEncode(k)), readErr} {
		require.ErrorIs(t, err, ErrBatchTooLarge)
		require.ErrorContains(t, err, "MaxDecompressedBytes (67108864)")
	}
}

func TestZstdOfAnySizeOutgrowsAColdBuffer(t *testing.T) {
	text := bytes.Repeat([]byte("some words, and then some other words"), 20_000)
	encoder := newTestZstdWriter(nil)
	for size := 1; size < len(text); size += 1 + size/3 {
		var streamed bytes.Buffer
		encoder.Reset(&streamed)
		require.NoError(t, writeAndClose(encoder, text[:size]))
		for _, frames := range [][]byte{streamed.Bytes(), encoder.EncodeAll(text[:size], nil)} {
			out, err := NewCodec().acquire().decompress(Zstd, bytes.Repeat(frames, 2))
			require.NoError(t, err, size)
			require.True(t, bytes.Equal(bytes.Repeat(text[:size], 2), out), size)
		}
	}
}

func TestADeclaredSizeIsNotAllocatedOnTrust(t *testing.T) {
	const declared = MaxDecompressedBytes - 1
	for compression, claim := range map[Compression][]byte{
		Snappy: binary.AppendUvarint(nil, declared),
		Zstd:   binary.LittleEndian.AppendUint32([]byte("\x28\xb5\x2f\xfd\xa0"), declared),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := NewCodec().acquire().decompress(compression, claim)
		runtime.ReadMemStats(&after)
		require.Error(t, err)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(declared/4), compression)
	}
}

func TestCodecsWorkConcurrentlyInOneBubbleAfterAnother(t *testing.T) {
	for range 2 {
		synctest.Test(t, func(t *testing.T) {
			c := NewCodec()
			var wg sync.WaitGroup
			for i := range 10 {
				wg.Go(func() {
					b, err := builderOf(awkwardRecords()).Finish(c, Compression(i%5), nil)
					assert.NoError(t, err)
					assert.NoError(t, c.Validate(b))
				})
			}
			wg.Wait()
		})
	}
}

const hotPathRecords = 1000

// hotPaths returns the per-record work of a producer, a leader and a consumer on one batch.
func hotPaths(tb testing.TB, compression Compression) map[string]func() {
	c, value := NewCodec(), bytes.Repeat([]byte("0123456789"), 10)
	var builder Builder
	var b Batch
	must := func(err error) {
		if err != nil {
			tb.Fatal(err)
		}
	}
	build := func() {
		builder.Reset(builder.buf)
		for i := range int64(hotPathRecords) {
			builder.Add(Record{UnixMilli: i / 100, Value: value})
		}
		var err error
		b, err = builder.Finish(c, compression, &Producer{ID: 1})
		must(err)
	}
	build()
	return map[string]func(){
		"build":    build,
		"validate": func() { must(c.Validate(b)) },
		"records": func() {
			for _, err := range c.Records(b) {
				must(err)
			}
		},
	}
}

func TestUncompressedBatchesCostNoAllocation(t *testing.T) {
	for name, run := range hotPaths(t, NoCompression) {
		require.Zero(t, testing.AllocsPerRun(10, run), name)
	}
}

func BenchmarkBatch(b *testing.B) {
	for compression := range Zstd + 1 {
		paths := hotPaths(b, compression)
		for _, name := range []string{"build", "validate", "records"} {
			b.Run(compression.String()+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					paths[name]()
				}
				b.ReportMetric(float64(b.N)*hotPathRecords/b.Elapsed().Seconds(), "records/s")
			})
		}
	}
}
