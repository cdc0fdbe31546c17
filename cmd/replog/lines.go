package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/replog/replog/log"
)

const readBufferBytes = 64 << 10

var (
	errLineTooLong = fmt.Errorf("it is longer than %s, which no topic takes: split it", sizeText(log.MaxBatchBytes))
	errBareUTF16   = errors.New("the input looks like UTF-16 with no byte-order mark: convert it to UTF-8, or send its bytes with --raw")
)

// lineReader splits input into records. It never waits for more input than the line that it returns.
type lineReader struct {
	in *bufio.Reader
	// raw has lines end at LF, and changes no byte.
	raw    bool
	end    byte
	number int // of the line last asked for
	line   []byte
}

func newLineReader(r io.Reader, raw bool) *lineReader {
	return &lineReader{in: bufio.NewReaderSize(r, readBufferBytes), raw: raw, end: '\n'}
}

// next returns a line that is valid until the next call, or io.EOF. With any other error it returns
// the part of the line that it has read.
func (l *lineReader) next() ([]byte, error) {
	l.number++
	first := l.number == 1 && !l.raw
	if first {
		l.decodeByMark()
	}
	line, err := l.read()
	if first && looksLikeUTF16(line) {
		return line, errBareUTF16
	}
	if first && errors.Is(err, io.EOF) && bytes.HasSuffix(line, []byte("\r")) {
		// The whole input has no LF and ends in CR, as old Macs save it.
		l.in, l.end, l.line = bufio.NewReaderSize(bytes.NewReader(line), readBufferBytes), '\r', nil
		line, err = l.read()
	}
	if err != nil && (!errors.Is(err, io.EOF) || len(line) == 0) {
		return line, err
	}
	line = bytes.TrimSuffix(line, []byte{l.end})
	if !l.raw {
		line = bytes.TrimSuffix(line, []byte("\r"))
	}
	return line, nil
}

func (l *lineReader) read() ([]byte, error) {
	l.line = l.line[:0]
	for len(l.line) <= log.MaxBatchBytes {
		part, err := l.in.ReadSlice(l.end)
		l.line = append(l.line, part...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return l.line, err
		}
	}
	return l.line, errLineTooLong
}

// decodeByMark drops a byte-order mark, and has what follows it read as UTF-8.
func (l *lineReader) decodeByMark() {
	for _, marked := range []struct {
		mark     string
		encoding encoding.Encoding
	}{
		{"\xef\xbb\xbf", encoding.Nop},
		{"\xff\xfe\x00\x00", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)},
		{"\x00\x00\xfe\xff", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
		{"\xff\xfe", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
		{"\xfe\xff", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
	} {
		if l.startsWith(marked.mark) {
			_, _ = l.in.Discard(len(marked.mark)) // It is buffered.
			l.in = bufio.NewReaderSize(marked.encoding.NewDecoder().Reader(l.in), readBufferBytes)
			return
		}
	}
}

// startsWith looks at one byte after another, so that a short first line is not held back.
func (l *lineReader) startsWith(mark string) bool {
	for n := 1; n <= len(mark); n++ {
		if have, _ := l.in.Peek(n); string(have) != mark[:n] { // The next read meets any error again.
			return false
		}
	}
	return true
}

// looksLikeUTF16 reports whether line begins with two characters that each have a zero beside them.
func looksLikeUTF16(line []byte) bool {
	zero := func(i int) bool { return line[i] == 0 }
	return len(line) >= 4 && zero(0) == zero(2) && zero(1) == zero(3) && zero(0) != zero(1)
}

// interruptibleReader gives up a read when its context ends, which a file cannot be made to do. Its
// first error is final, so that a terminal is not asked again after the end of input.
type interruptibleReader struct {
	ctx context.Context
	r   io.Reader
	buf []byte // A read that was given up may still write to it.
	err error
}

func (r *interruptibleReader) Read(p []byte) (int, error) {
	if r.err == nil {
		r.err = r.ctx.Err()
	}
	if r.err != nil {
		return 0, r.err
	}
	if len(r.buf) < len(p) {
		r.buf = make([]byte, len(p))
	}
	buf := r.buf[:len(p)]
	var n int
	done := make(chan error, 1)
	go func() {
		var err error
		n, err = r.r.Read(buf)
		done <- err
	}()
	select {
	case r.err = <-done:
		return copy(p, buf[:n]), r.err
	case <-r.ctx.Done():
		r.err = r.ctx.Err()
		return 0, r.err
	}
}
