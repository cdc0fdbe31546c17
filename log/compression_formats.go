package log

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A batch is stored as it came, so the decoders here refuse the dialects that their libraries
// accept but Kafka's clients do not: one such batch would stop those consumers for good.

func (z *compressor) compressGzip(src []byte) error {
	if z.gzipWriter == nil {
		z.gzipWriter = gzip.NewWriter(z)
	}
	z.gzipWriter.Reset(z)
	return writeAndClose(z.gzipWriter, src)
}

func (z *compressor) decompressGzip(src []byte) error {
	if z.gzipReader == nil {
		z.gzipReader = new(gzip.Reader)
	}
	z.in.Reset(src)
	if err := z.gzipReader.Reset(&z.in); err != nil {
		return err
	}
	return z.drain(z.gzipReader)
}

// decompressSnappy takes one raw block, or the framing of the Java client's xerial library: a
// header, then blocks that each follow their big-endian length.
func (z *compressor) decompressSnappy(src []byte) error {
	const xerialMagic, xerialHeaderBytes, lengthBytes = "\x82SNAPPY\x00", 16, 4
	if len(src) < xerialHeaderBytes || !bytes.HasPrefix(src, []byte(xerialMagic)) {
		return z.decompressSnappyBlock(src)
	}
	for src = src[xerialHeaderBytes:]; len(src) > 0; {
		if len(src) < lengthBytes || int64(binary.BigEndian.Uint32(src)) > int64(len(src)-lengthBytes) {
			return io.ErrUnexpectedEOF
		}
		end := lengthBytes + int(binary.BigEndian.Uint32(src))
		if err := z.decompressSnappyBlock(src[lengthBytes:end]); err != nil {
			return err
		}
		src = src[end:]
	}
	return nil
}

func (z *compressor) decompressSnappyBlock(block []byte) error {
	const maxExpansion = 22 // At best, three bytes stand for 64.
	size, err := snappy.DecodedLen(block)
	switch {
	case err != nil:
		return err
	case size > z.limit-len(z.out):
		return ErrBatchTooLarge
	case size/maxExpansion > len(block):
		return snappy.ErrCorrupt
	}
	z.reserve(size)
	start := len(z.out)
	z.out = z.out[:start+size]
	_, err = snappy.DecodeStrict(z.out[start:], block)
	return err
}

func (z *compressor) compressLZ4(src []byte) error {
	if z.lz4Writer == nil {
		w := lz4.NewWriter(z)
		// The batch's CRC makes a checksum of the frame redundant.
		if err := w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)); err != nil {
			return err
		}
		z.lz4Writer = w
	}
	z.lz4Writer.Reset(z)
	return writeAndClose(z.lz4Writer, src)
}

func (z *compressor) decompressLZ4(src []byte) error {
	const frameMagic, flagsAt, independentBlocks = "\x04\x22\x4d\x18", 4, 0x20
	if len(src) <= flagsAt || !bytes.HasPrefix(src, []byte(frameMagic)) || src[flagsAt]&independentBlocks == 0 {
		return errors.New("not a frame of independent blocks")
	}
	if z.lz4Reader == nil {
		z.lz4Reader = lz4.NewReader(nil)
	}
	z.in.Reset(src)
	z.lz4Reader.Reset(&z.in)
	return z.drain(z.lz4Reader)
}

func (z *compressor) compressZstd(src []byte) (err error) {
	if z.zstdEncoder == nil {
		z.zstdEncoder, err = zstd.NewWriter(nil,
			zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false))
		if err != nil {
			return err
		}
	}
	z.out = z.zstdEncoder.EncodeAll(src, z.out)
	return nil
}

// decompressZstd decodes into a fixed buffer, and starts again with a larger one if that fills.
// Left to size its own memory, the decoder would trust the window or size that the input declares,
// and would copy all its output again for each further frame.
func (z *compressor) decompressZstd(src []byte) (err error) {
	if z.zstdDecoder == nil {
		z.zstdDecoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
		if err != nil {
			return err
		}
	}
	const growth, maxBlockBytes, minBlockBytes = 4, 128 << 10, 4
	for size := max(cap(z.out), growth*len(src)); ; size *= growth {
		size = min(size, z.limit)
		z.reserve(size)
		out, err := z.zstdDecoder.DecodeAll(src, z.out[:0:size])
		if err == nil {
			z.out = append(z.out, out...)
			return nil
		}
		// The decoder has no sentinel for running out of room in the middle of a block.
		mayBeFull := errors.Is(err, zstd.ErrDecoderSizeExceeded) || len(out)+maxBlockBytes > size
		holdsAnyOutput := size/maxBlockBytes >= len(src)/minBlockBytes
		switch {
		case !mayBeFull || holdsAnyOutput:
			return err
		case size == z.limit:
			return ErrBatchTooLarge
		}
	}
}

func writeAndClose(w io.WriteCloser, src []byte) error {
	if _, err := w.Write(src); err != nil {
		return err
	}
	return w.Close()
}
