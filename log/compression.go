package log

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Compression is how a batch's records are compressed.
type Compression uint8

// The compressions, numbered as in Kafka.
const (
	NoCompression Compression = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// MaxDecompressedBytes is the most that one batch's records may expand to.
const MaxDecompressedBytes = MaxBatchBytes

// String returns the name that Kafka's configuration uses.
func (c Compression) String() string {
	names := [...]string{"none", "gzip", "snappy", "lz4", "zstd"}
	if int(c) < len(names) {
		return names[c]
	}
	return fmt.Sprintf("compression %d", uint8(c))
}

// compressor is the state for one compression or decompression at a time. Its parts are made on
// first use, and set up so that they start no goroutines.
type compressor struct {
	limit int // The most bytes to decompress.
	in    bytes.Reader
	out   []byte // Holds each result until the next call.

	gzipWriter  *gzip.Writer
	gzipReader  *gzip.Reader
	lz4Writer   *lz4.Writer
	lz4Reader   *lz4.Reader
	zstdEncoder *zstd.Encoder
	zstdDecoder *zstd.Decoder
}

// trim lets go of the caller's input, and of a buffer that one huge batch has grown.
func (z *compressor) trim() {
	const keepBytes = 8 << 20
	z.in.Reset(nil)
	if cap(z.out) > keepBytes {
		z.out = nil
	}
}

func (z *compressor) compress(compression Compression, src []byte) ([]byte, error) {
	z.out = z.out[:0]
	var err error
	switch compression {
	case Gzip:
		err = z.compressGzip(src)
	case Snappy:
		z.reserve(snappy.MaxEncodedLen(len(src))) // Short of room, Encode allocates for each call.
		z.out = xerial.Encode(z.out, src)
	case LZ4:
		err = z.compressLZ4(src)
	case Zstd:
		err = z.compressZstd(src)
	}
	if err != nil {
		return nil, fmt.Errorf("compress with %v: %w", compression, err)
	}
	return z.out, nil
}

func (z *compressor) decompress(compression Compression, src []byte) ([]byte, error) {
	z.out = z.out[:0]
	var err error
	switch compression {
	case Gzip:
		err = z.decompressGzip(src)
	case Snappy:
		err = z.decompressSnappy(src)
	case LZ4:
		err = z.decompressLZ4(src)
	case Zstd:
		err = z.decompressZstd(src)
	}
	switch {
	case errors.Is(err, ErrBatchTooLarge):
		return nil, fmt.Errorf("%w: %v records expand past MaxDecompressedBytes (%d)", err, compression, z.limit)
	case err != nil:
		return nil, fmt.Errorf("%w: %v: %v", ErrInvalidBatch, compression, err) //nolint:errorlint // A decoder's io.EOF must not pass for the end of a stream.
	}
	return z.out, nil
}

// reserve makes room for n more bytes of output. It grows by doubling, so memory follows what the
// input has really produced, and stops one byte past the limit, which is enough to detect excess.
func (z *compressor) reserve(n int) {
	if need := len(z.out) + n; need > cap(z.out) {
		size := max(need, min(max(2*cap(z.out), 4<<10), z.limit+1))
		z.out = append(make([]byte, 0, size), z.out...)
	}
}

// Write collects the output of the streaming encoders.
func (z *compressor) Write(p []byte) (int, error) {
	z.out = append(z.out, p...)
	return len(p), nil
}

// drain collects the output of a streaming decoder.
func (z *compressor) drain(r io.Reader) error {
	for {
		z.reserve(1)
		n, err := r.Read(z.out[len(z.out):cap(z.out)])
		z.out = z.out[:len(z.out)+n]
		switch {
		case len(z.out) > z.limit:
			return ErrBatchTooLarge
		case err == io.EOF:
			return nil
		case err != nil:
			return err
		}
	}
}
