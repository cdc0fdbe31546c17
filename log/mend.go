package log

import (
	"encoding/binary"
	"math"
)

// MendTimestamp has b's header state the latest timestamp of its records, which some of Kafka's
// clients leave to the broker, and reports whether that changed b. A batch that fails Verify, or
// whose records cannot be read, stays as it is.
func (c *Codec) MendTimestamp(b Batch) (changed bool, err error) {
	if err := b.Verify(); err != nil {
		return false, err
	}
	latest := int64(math.MinInt64)
	err = c.scanRecords(b, new(Record), func(r *Record, _ []byte) error {
		latest = max(latest, r.UnixMilli)
		return nil
	})
	if err != nil || b.Count() == 0 || latest == b.MaxUnixMilli() {
		return false, err
	}
	binary.BigEndian.PutUint64(b[batchMaxMilliAt:], uint64(latest))
	binary.BigEndian.PutUint32(b[batchCRCAt:], b.checksum())
	return true, nil
}
