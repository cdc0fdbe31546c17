package consume

import (
	"fmt"

	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

// span is a run of whole batches whose checksums are right.
type span struct {
	data    []byte
	records int
	next    Offset // after the last batch
}

// verify returns the batches of data that lead on from a position, up to the first bad one.
func verify(data []byte, from Offset) (span, error) {
	s := span{next: from}
	for rest := data; len(rest) > 0; {
		b, after, err := log.NextBatch(rest)
		if err == nil {
			err = b.Verify()
		}
		// The checksum does not cover offsets.
		if err == nil && (b.NextOffset() <= s.next.At || s.data != nil && b.BaseOffset() < s.next.At) {
			err = fmt.Errorf("%w: it holds offsets %d to %d", log.ErrInvalidBatch, b.BaseOffset(), b.NextOffset()-1)
		}
		if err != nil {
			return s, fmt.Errorf("the batch fetched for offset %d: %w", s.next.At, err)
		}
		rest = after
		s.data = data[:len(data)-len(rest)]
		s.records += b.Count()
		s.next.At, s.next.LeaderEpoch = b.NextOffset(), b.LeaderEpoch()
	}
	return s, nil
}

// maxDecoded bounds the records decoded at once. A batch of tiny records would otherwise take many
// times its decompressed size, which is all that the codec bounds.
const maxDecoded = 1 << 16

// decode appends b's records from an offset on to an empty dst. It reports whether they were all.
func decode(codec *log.Codec, dst []log.Record, tp replica.TopicPartition, b log.Batch, from int64) (_ []log.Record, all bool, _ error) {
	for record, err := range codec.Records(b) {
		switch {
		case err != nil:
			return dst[:0], false, fmt.Errorf("partition %s: the batch at offset %d cannot be read (the next is at %d): %w",
				tp, b.BaseOffset(), b.NextOffset(), err)
		case record.Offset < from:
			continue
		case len(dst) == maxDecoded:
			return dst, false, nil
		}
		dst = append(dst, record)
	}
	return dst, true, nil
}

// Run is records that follow one another in one batch.
type Run struct {
	Partition   replica.TopicPartition
	TopicID     replica.TopicID
	LeaderEpoch int32
	// Records is reused by the next call. The bytes that its elements point to are not.
	Records []log.Record
	// Ahead estimates how many more records are at hand.
	Ahead int
}

// Bytes returns about how much memory the records point to.
func (r *Run) Bytes() (n int) {
	const headerBytes = 40
	for i := range r.Records {
		record := &r.Records[i]
		n += len(record.Key) + len(record.Value)
		for _, h := range record.Headers {
			n += headerBytes + len(h.Key) + len(h.Value)
		}
	}
	return n
}
