package log

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/replog/replog/internal/fileformat"
)

// formatVersion is shared by the log's files, so that the checkpoint, which every Open reads, is
// enough to refuse a newer log.
const formatVersion = 1

// appendFields encodes the payloads of the log's files, which are all runs of signed varints.
func appendFields(dst []byte, fields ...int64) []byte {
	for _, v := range fields {
		dst = binary.AppendVarint(dst, v)
	}
	return dst
}

// fieldReader decodes such a payload. After the first error its results mean nothing.
type fieldReader struct {
	rest []byte
	err  error
}

func readFields(magic string, file []byte) *fieldReader {
	_, payload, err := fileformat.Open(magic, formatVersion, file)
	return &fieldReader{payload, err}
}

func (r *fieldReader) require(ok bool) {
	if !ok && r.err == nil {
		r.err = fmt.Errorf("%w: a field is missing or out of range", ErrCorrupt)
	}
}

func (r *fieldReader) between(lowest, highest int64) int64 {
	v, n := binary.Varint(r.rest)
	r.require(n > 0 && lowest <= v && v <= highest)
	if r.err != nil {
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

func (r *fieldReader) atLeast(lowest int64) int64 { return r.between(lowest, math.MaxInt64) }

func (r *fieldReader) above(floor int64) int64 {
	v := r.atLeast(floor)
	r.require(v > floor)
	return v
}

func (r *fieldReader) int64() int64 { return r.atLeast(math.MinInt64) }

// count reads the length of a list, which the bytes that are left must be able to hold.
func (r *fieldReader) count() int { return int(r.between(0, int64(len(r.rest)))) }

func (r *fieldReader) finish() error {
	r.require(len(r.rest) == 0)
	return r.err
}
