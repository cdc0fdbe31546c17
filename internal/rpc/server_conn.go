package rpc

import (
	"context"
	"fmt"
	"math/bits"
	"strings"
	"sync"
	"time"

	"github.com/replog/replog/internal/errcode"
)

// maxFailureTextBytes is where the text of a handler's error is cut.
const maxFailureTextBytes = 16 << 10

// serverConn runs the calls of one connection.
type serverConn struct {
	server   *Server
	stream   *Stream
	budget   *budget
	slots    slots
	encoding chan struct{} // full while a reply has, or waits for, one of the server's encoders
	routines sync.WaitGroup
	watchdog *time.Timer // runs during an ordered handler

	mu      sync.Mutex
	cancels map[uint64]context.CancelFunc
}

// request is a call on the serving side.
type request struct {
	header
	conn   *serverConn
	stream *Stream
	slot   chan struct{}
	ctx    context.Context
	cancel context.CancelFunc
}

func (s *Server) serveStream(_ context.Context, stream *Stream) {
	sc := &serverConn{
		server:   s,
		stream:   stream,
		budget:   newBudget(s.requestBytes, s.endpoint.MaxInFlightBytes, s.endpoint.StallTimeout),
		slots:    newSlots(s.endpoint.MaxCalls, s.sharedSlots),
		encoding: make(chan struct{}, 1),
		cancels:  map[uint64]context.CancelFunc{},
	}
	var err error
	for err == nil {
		err = sc.serveFrame()
	}
	err = stream.fail(err)
	s.endpoint.Logger.Debug("a connection ended", "error", err)
	sc.routines.Wait()
}

// serveFrame takes one frame. Its errors end the connection.
func (sc *serverConn) serveFrame() error {
	h, err := sc.stream.reader.next()
	if err != nil {
		return err
	}
	switch h.kind {
	case cancelFrame:
		sc.mu.Lock()
		defer sc.mu.Unlock()
		if cancel := sc.cancels[h.id]; cancel != nil {
			cancel()
		}
		return nil
	case requestFrame, notifyFrame:
		r, err := sc.admit(h)
		if err != nil {
			return err
		}
		if err = sc.dispatch(r); err != nil {
			sc.slots.release(r.slot)
		}
		return err
	default:
		return unexpectedFrame(h)
	}
}

// admit waits for a slot, which holds up the connection.
func (sc *serverConn) admit(h header) (*request, error) {
	slot := sc.slots.acquire(sc.stream.ctx)
	if err := sc.stream.err(); err != nil {
		if slot != nil {
			sc.slots.release(slot)
		}
		return nil, err
	}
	r := &request{header: h, conn: sc, stream: sc.stream, slot: slot}
	r.ctx, r.cancel = context.WithCancel(sc.stream.ctx)
	if h.kind == requestFrame {
		sc.mu.Lock()
		defer sc.mu.Unlock()
		sc.cancels[h.id] = r.cancel
	}
	return r, nil
}

// dispatch sees to it that r is answered, unless it fails.
func (sc *serverConn) dispatch(r *request) error {
	h, ok := sc.server.handler(r.method)
	if !ok {
		return sc.refuse(r, fmt.Errorf("%w %d: the node may run an older release", ErrUnknownMethod, r.method))
	}
	if err := sc.budget.acquireRequest(r.ctx, r.bodyBytes()); err != nil {
		return sc.refuse(r, err)
	}
	sc.stream.reader.hurry(transferTime(sc.server.endpoint.StallTimeout, r.bodyBytes()))
	if h.ordered != nil {
		return sc.runOrdered(r, h)
	}
	body, err := sc.stream.reader.ownBody(r.header)
	if err != nil {
		sc.budget.releaseRequest(r.bodyBytes())
		return err
	}
	sc.routines.Go(func() {
		reply, err := h.concurrent(r, body)
		sc.budget.releaseRequest(r.bodyBytes())
		sc.answer(r, reply, err)
	})
	return nil
}

func (sc *serverConn) runOrdered(r *request, h handler) error {
	defer sc.budget.releaseRequest(r.bodyBytes())
	body, pooled, err := sc.borrowBody(r.header)
	if err != nil {
		return err
	}
	if pooled != nil {
		defer sc.server.bodyPool(len(body)).Put(pooled)
	}
	sc.startWatchdog()
	finish, failure := h.ordered(r, body)
	if sc.watchdog != nil {
		sc.watchdog.Stop()
	}
	if finish == nil && failure == nil { // A notification, such as each of Raft's, needs no goroutine.
		sc.answer(r, nil, nil)
		return nil
	}
	sc.routines.Go(func() {
		if failure != nil {
			sc.answer(r, nil, failure)
			return
		}
		reply, err := finish()
		sc.answer(r, reply, err)
	})
	return nil
}

// borrowBody reads a small body into the connection's buffer, and a large one into a pooled one.
func (sc *serverConn) borrowBody(h header) (body []byte, pooled *[]byte, err error) {
	if h.bodyBytes() <= readBufferBytes {
		body, err = sc.stream.reader.borrowBody(h)
		return body, nil, err
	}
	if pooled, _ = sc.server.bodyPool(h.bodyBytes()).Get().(*[]byte); pooled == nil {
		pooled = new([]byte)
	}
	*pooled, err = sc.stream.reader.readInto((*pooled)[:0], h.bodyBytes())
	return *pooled, pooled, err
}

func (s *Server) bodyPool(size int) *sync.Pool { return &s.bodies[bits.Len(uint(size))] }

func (sc *serverConn) startWatchdog() {
	timeout := sc.server.endpoint.OrderedTimeout
	if timeout <= 0 {
		return
	}
	if sc.watchdog != nil {
		sc.watchdog.Reset(timeout)
		return
	}
	sc.watchdog = time.AfterFunc(timeout, func() {
		_ = sc.stream.fail(fmt.Errorf("%w: a request has held up the connection for %v", errcode.ErrUnavailable, timeout))
	})
}

// refuse fails a request without keeping its body. The answer follows the body, since a client
// that is still sending does not yet await one.
func (sc *serverConn) refuse(r *request, reason error) error {
	if err := sc.stream.reader.skipBody(r.header); err != nil {
		return err
	}
	sc.routines.Go(func() { sc.answer(r, nil, reason) })
	return nil
}

// takeEncoder bounds the replies that are being encoded, as many small requests can each ask for a
// large one. Connections take turns.
func (sc *serverConn) takeEncoder() (release func()) {
	sc.encoding <- struct{}{}
	sc.server.encoders <- struct{}{}
	return func() {
		<-sc.server.encoders
		<-sc.encoding
	}
}

// answer ends r with its reply or its failure.
func (sc *serverConn) answer(r *request, reply *outFrame, failure error) {
	defer sc.slots.release(r.slot)
	defer r.cancel()
	if r.kind == notifyFrame {
		if failure != nil {
			sc.server.endpoint.Logger.Debug("a notification failed", "method", r.method, "error", failure)
		}
		return
	}
	sc.mu.Lock()
	delete(sc.cancels, r.id)
	sc.mu.Unlock()
	var err error
	if failure != nil {
		reply, err = sc.encodeFailure(r, failure)
	}
	if err == nil {
		if noRoom := sc.server.replies.acquire(sc.stream, reply.size); noRoom != nil {
			sc.stream.recycle(reply)
			reply, err = sc.encodeFailure(r, noRoom)
		} else {
			defer sc.server.replies.release(sc.stream, reply.size)
		}
	}
	if err != nil {
		_ = sc.stream.fail(err) // No other way is left to end the call.
		return
	}
	_, _ = sc.stream.writer.send(context.Background(), reply) // A failure ends the connection.
	sc.stream.recycle(reply)
}

func (sc *serverConn) encodeFailure(r *request, failure error) (*outFrame, error) {
	w := errcode.ToWire(failure)
	if len(w.Text) > maxFailureTextBytes {
		w.Text = strings.ToValidUTF8(w.Text[:maxFailureTextBytes], "") + "..."
	}
	return encodeFrame(sc.stream, header{kind: failureFrame, id: r.id}, w, nil)
}
