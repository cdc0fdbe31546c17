package log

import (
	"encoding/binary"
	"fmt"

	"github.com/replog/replog/internal/errcode"
)

// Builder encodes records into a Batch. The zero value is an empty batch. It is not safe for
// concurrent use.
type Builder struct {
	buf                 []byte // Room for the header, then the records; empty until the first Add.
	count               int
	baseMilli, maxMilli int64
	mostHeaders         int
}

// Reset starts a new batch in buf's capacity, which may be none.
func (b *Builder) Reset(buf []byte) { *b = Builder{buf: buf[:0]} }

// Add copies r to the end of the batch, ignoring r.Offset. Finish reports any limit it exceeds.
func (b *Builder) Add(r Record) {
	if b.count == 0 {
		var header [BatchHeaderBytes]byte
		b.buf = append(b.buf, header[:]...)
		b.baseMilli, b.maxMilli = r.UnixMilli, r.UnixMilli
	}
	b.buf = appendRecord(b.buf, &r, r.UnixMilli-b.baseMilli, b.count)
	b.count++
	b.maxMilli = max(b.maxMilli, r.UnixMilli)
	b.mostHeaders = max(b.mostHeaders, len(r.Headers))
}

// Count returns the number of records added.
func (b *Builder) Count() int { return b.count }

// Size returns the batch's size in bytes, header included, before compression.
func (b *Builder) Size() int { return max(len(b.buf), BatchHeaderBytes) }

// SizeWith returns what Size would be after Add(r).
func (b *Builder) SizeWith(r Record) int {
	var milliDelta int64
	if b.count > 0 {
		milliDelta = r.UnixMilli - b.baseMilli
	}
	return b.Size() + fieldBytes(recordBodyBytes(&r, milliDelta, b.count))
}

// Finish returns the batch, written by p, or by no idempotent producer if p is nil. It is left
// uncompressed unless compression makes it smaller, so it never exceeds Size. c may be nil with
// NoCompression.
//
// An uncompressed batch is the Builder's buffer, which must not be used again while the batch is
// needed. A compressed one is a new slice.
func (b *Builder) Finish(c *Codec, compression Compression, p *Producer) (Batch, error) {
	if err := b.check(c, compression); err != nil {
		return nil, err
	}
	batch, used := Batch(b.buf), NoCompression
	if compression != NoCompression {
		smaller, err := c.shrink(batch, compression)
		if err != nil {
			return nil, err
		}
		if smaller != nil {
			batch, used = smaller, compression
		}
	}
	b.writeHeader(batch, used)
	producer := noProducer()
	if p != nil {
		producer = *p
	}
	batch.SetProducer(producer)
	return batch, nil
}

func (b *Builder) check(c *Codec, compression Compression) error {
	switch {
	case compression > Zstd:
		return fmt.Errorf("%w: unknown %v", errcode.ErrInvalidConfig, compression)
	case compression != NoCompression && c == nil:
		return fmt.Errorf("%w: %v compression needs a Codec", errcode.ErrInvalidConfig, compression)
	case b.count == 0:
		return fmt.Errorf("%w: no records", ErrInvalidBatch)
	case len(b.buf) > MaxBatchBytes:
		return fmt.Errorf("%w: %d bytes, MaxBatchBytes is %d", ErrBatchTooLarge, len(b.buf), MaxBatchBytes)
	case b.mostHeaders > MaxRecordHeaders:
		return tooManyHeaders(b.mostHeaders)
	}
	return nil
}

// writeHeader fills in all but the producer and the CRC.
func (b *Builder) writeHeader(batch Batch, compression Compression) {
	batch.stamp(0, 0)
	binary.BigEndian.PutUint32(batch[batchLengthAt:], uint32(len(batch)-batchLeaderEpochAt))
	batch[batchMagicAt] = batchMagic
	binary.BigEndian.PutUint16(batch[batchAttributesAt:], uint16(compression))
	binary.BigEndian.PutUint32(batch[batchLastOffsetDeltaAt:], uint32(b.count-1))
	binary.BigEndian.PutUint64(batch[batchBaseMilliAt:], uint64(b.baseMilli))
	binary.BigEndian.PutUint64(batch[batchMaxMilliAt:], uint64(b.maxMilli))
	binary.BigEndian.PutUint32(batch[batchCountAt:], uint32(b.count))
}
