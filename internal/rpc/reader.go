package rpc

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

const (
	// readBufferBytes lets one system call bring many small frames. Large bodies bypass it.
	readBufferBytes = 32 << 10
	// quietBufferBytes is the buffer until a read fills it. Most connections never do.
	quietBufferBytes = 2 << 10
	// firstStepBytes is the most that is allocated on a new peer's word alone. After that, it is
	// growthFactor times what the peer has really sent in one frame.
	firstStepBytes = 256 << 10
	growthFactor   = 4
	// shrinkAfter is how long the reused buffer is kept while frames need little of it.
	shrinkAfter = time.Second
)

// watchedConn fails a read that meets silence. The clock runs only during a read, so time that
// this side spends on other things is never held against the peer.
type watchedConn struct {
	conn net.Conn
	idle time.Duration
	// finishBy, unless it is zero, also ends reads from a peer that trickles.
	finishBy time.Time
	// busy is true once a read has all but filled the quiet buffer.
	busy bool
}

func (w *watchedConn) Read(b []byte) (int, error) {
	deadline := time.Now().Add(w.idle)
	hurried := !w.finishBy.IsZero() && w.finishBy.Before(deadline)
	if hurried {
		deadline = w.finishBy
	}
	if err := w.conn.SetReadDeadline(deadline); err != nil {
		return 0, err
	}
	n, err := w.conn.Read(b)
	w.busy = w.busy || n >= quietBufferBytes-headerBytes
	switch {
	case !errors.Is(err, os.ErrDeadlineExceeded):
		return n, err
	case hurried:
		return n, errors.New("the peer took longer over a request than StallTimeout allows")
	default:
		return n, fmt.Errorf("the peer has been silent for %v", w.idle)
	}
}

// frameReader reads frames for one goroutine. After next, the body must be read or skipped.
type frameReader struct {
	source watchedConn
	in     *bufio.Reader
	limits frameLimits
	// largestBody is the most that the peer has sent in one frame.
	largestBody int
	reused      []byte
	// reusedAt is when a frame last needed a fair part of reused.
	reusedAt time.Time
}

func newFrameReader(conn net.Conn, idle time.Duration, limits frameLimits) *frameReader {
	r := &frameReader{source: watchedConn{conn: conn, idle: idle}, limits: limits}
	r.in = bufio.NewReaderSize(&r.source, quietBufferBytes)
	return r
}

// next returns the header of the next frame that is not a ping.
func (r *frameReader) next() (header, error) {
	r.source.finishBy = time.Time{}
	if r.source.busy && r.in.Size() < readBufferBytes {
		// The small buffer is read to its end, and then bypassed.
		r.in = bufio.NewReaderSize(r.in, readBufferBytes)
	}
	for {
		if cap(r.reused) > readBufferBytes && time.Since(r.reusedAt) > shrinkAfter {
			r.reused = nil
		}
		b, err := r.in.Peek(headerBytes)
		if err != nil {
			return header{}, err
		}
		h, err := parseHeader(b, r.limits)
		_, _ = r.in.Discard(headerBytes) // They are buffered, so this cannot fail.
		if err != nil || h.kind != pingFrame {
			return h, err
		}
	}
}

// hurry gives the peer d to send the rest of the present frame.
func (r *frameReader) hurry(d time.Duration) { r.source.finishBy = time.Now().Add(d) }

// ownBody reads a body that the caller may keep.
func (r *frameReader) ownBody(h header) ([]byte, error) { return r.readInto(nil, h.bodyBytes()) }

// borrowBody reads a body that is valid until the next frame is read.
func (r *frameReader) borrowBody(h header) (body []byte, err error) {
	r.reused, err = r.readInto(r.reused[:0], h.bodyBytes())
	if cap(r.reused) > readBufferBytes && len(r.reused) >= cap(r.reused)/growthFactor {
		r.reusedAt = time.Now()
	}
	return r.reused, err
}

func (r *frameReader) skipBody(h header) error {
	_, err := r.in.Discard(h.bodyBytes())
	return err
}

func (r *frameReader) readInto(buf []byte, size int) ([]byte, error) {
	for len(buf) < size {
		have := len(buf)
		if step := min(size, max(firstStepBytes, growthFactor*min(r.largestBody, size/growthFactor+1))); step > cap(buf) {
			buf = append(make([]byte, 0, step), buf...)
		}
		buf = buf[:min(size, cap(buf))]
		if _, err := io.ReadFull(r.in, buf[have:]); err != nil {
			return nil, fmt.Errorf("in the middle of a frame: %w", err)
		}
		r.largestBody = max(r.largestBody, len(buf))
	}
	return buf, nil
}
