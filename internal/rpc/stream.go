package rpc

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/wire"
)

// maxPooledBytes keeps one huge message from pinning its buffer.
const maxPooledBytes = 1 << 20

// Stream is a connection that carries messages both ways. It pings while it has nothing to send,
// whether or not anybody receives. Once it has broken, every use fails with the first cause, which
// matches errcode.ErrUnavailable.
type Stream struct {
	endpoint   *endpoint
	conn       net.Conn
	peerAddr   string
	peerLimits frameLimits
	reader     *frameReader
	writer     *frameWriter
	background sync.WaitGroup

	// failure is set, and conn closed, before ctx ends.
	failure atomic.Pointer[error]
	ctx     context.Context
	cancel  context.CancelFunc
}

func (e *endpoint) newStream(conn net.Conn, peerAddr string, peer hello, stall time.Duration) *Stream {
	s := &Stream{endpoint: e, conn: conn, peerAddr: peerAddr, peerLimits: peer.limits()}
	s.ctx, s.cancel = context.WithCancel(context.WithValue(context.Background(), peerKey{}, conn.RemoteAddr()))
	s.reader = newFrameReader(conn, e.IdleTimeout, frameLimits{int64(e.MaxControlBytes), int64(e.MaxPayloadBytes)})
	s.writer = newFrameWriter(s.ctx, conn, stall, s.fail)
	s.background.Go(func() { s.writer.run(positiveOr(peer.IdleTimeout, e.IdleTimeout) / 4) })
	return s
}

// Send writes one message, and returns once the connection has taken it. A peer that does not read
// breaks the stream after Options.StallTimeout. ErrTooLarge leaves the stream usable.
func Send[T any](s *Stream, control *T, payload ...[]byte) error {
	f, err := encodeFrame(s, header{kind: messageFrame}, control, payload)
	if err != nil {
		return err
	}
	defer s.recycle(f)
	_, err = s.writer.sendNow(context.Background(), f)
	return err
}

// Receive waits for the next message. Only one goroutine may receive, and the payload is valid
// until it next does. A peer that is silent for Options.IdleTimeout breaks the stream.
func Receive[T any](s *Stream, control *T) (payload []byte, err error) {
	if err := s.err(); err != nil {
		return nil, err
	}
	h, err := s.reader.next()
	if err != nil {
		return nil, s.fail(err)
	}
	if h.kind != messageFrame {
		return nil, s.fail(unexpectedFrame(h))
	}
	body, err := s.reader.borrowBody(h)
	if err != nil {
		return nil, s.fail(err)
	}
	encoded, payload := h.split(body)
	if err := wire.Decode(s.endpoint.codec, encoded, control); err != nil {
		return nil, s.fail(err)
	}
	return payload, nil
}

// Close breaks the stream, ending any Send or Receive. It may be called at any time, and again.
func (s *Stream) Close() error {
	_ = s.fail(errcode.ErrClosed)
	s.background.Wait()
	return nil
}

// fail breaks the stream, and returns the error that it first broke with.
func (s *Stream) fail(cause error) error {
	err := unavailable(s.peerAddr, cause)
	s.failure.CompareAndSwap(nil, &err)
	_ = s.conn.Close()
	s.cancel()
	return s.err()
}

func (s *Stream) err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func unexpectedFrame(h header) error {
	return fmt.Errorf("%w: a frame of kind %d has no place here", ErrIncompatible, h.kind)
}

// encodeFrame makes a frame that the peer will take. Pass it to recycle once it is sent.
func encodeFrame[T any](s *Stream, h header, control *T, payload [][]byte) (f *outFrame, err error) {
	var payloadBytes int64
	for _, part := range payload {
		payloadBytes += int64(len(part))
	}
	f = s.endpoint.frames.Get().(*outFrame)
	if f.head, err = wire.Append(s.endpoint.codec, f.head[:headerBytes], control); err == nil {
		err = s.peerLimits.check(int64(len(f.head)-headerBytes), payloadBytes)
	}
	if err != nil {
		s.recycle(f)
		return nil, fmt.Errorf("message for %s: %w", s.peerAddr, err)
	}
	h.controlBytes, h.payloadBytes = len(f.head)-headerBytes, int(payloadBytes)
	h.put(f.head)
	f.payload, f.size = append(f.payload[:0], payload...), headerBytes+h.bodyBytes()
	return f, nil
}

func (s *Stream) recycle(f *outFrame) {
	clear(f.payload)
	if cap(f.head) <= maxPooledBytes {
		s.endpoint.frames.Put(f)
	}
}
