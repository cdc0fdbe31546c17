package log

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"slices"
)

const scanChunkBytes = 1 << 20

// claimedSize returns the size of the batch whose header begins data, or 0 if no batch that fits in
// room has such a header.
func claimedSize(data []byte, room int64) int64 {
	size := batchLeaderEpochAt + int64(binary.BigEndian.Uint32(data[batchLengthAt:]))
	if size < BatchHeaderBytes || size > min(room, MaxBatchBytes) {
		return 0
	}
	return size
}

// readMore appends up to n bytes from pos to dst. A short or missing file just gives fewer.
func readMore(dst []byte, f *segmentFile, pos, n int64) ([]byte, error) {
	dst = slices.Grow(dst, int(n))
	got, err := f.readAt(dst[len(dst):len(dst)+int(n)], pos)
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return dst[:len(dst)+got], err
}

// scan finds the valid batches of a file for which there is no index to check them against.
type scan struct {
	file      *segmentFile
	pos, size int64 // the part of the file that is left
	next      int64 // with epoch: where the accepted batches end
	epoch     int32
	bound     int64 // no batch may pass this offset
	accept    func(batchInfo)
}

// run accepts batches up to the first damage, and reports whether it got through the whole file.
func (s *scan) run(ctx context.Context) (whole bool, err error) {
	var buf, window []byte
	for s.pos < s.size {
		need := int64(BatchHeaderBytes)
		if len(window) >= BatchHeaderBytes {
			if need = claimedSize(window, s.size-s.pos); need == 0 {
				break
			}
		}
		if int64(len(window)) >= need {
			if b := Batch(window[:need]); !b.restore() || !s.offer(infoOf(b)) {
				break
			}
			window, s.pos = window[need:], s.pos+need
			continue
		}
		if err := ctx.Err(); err != nil {
			return false, err
		}
		have := int64(len(window))
		want := min(s.size-s.pos, max(need, scanChunkBytes))
		if buf, err = readMore(append(buf[:0], window...), s.file, s.pos+have, want-have); err != nil {
			return false, err
		}
		if window = buf; int64(len(window)) < need {
			break
		}
	}
	return s.pos == s.size, nil
}

func (s *scan) offer(b batchInfo) bool {
	if !b.follows(s.next, s.epoch) || b.next > s.bound {
		return false
	}
	s.accept(b)
	s.next, s.epoch = b.next, b.epoch
	return true
}
