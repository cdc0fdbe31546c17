package rpc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A frame of up to smallFrameBytes is cheaper to copy than to wait with.
	smallFrameBytes = 16 << 10
	// maxQueuedBytes bounds the small frames that wait for the connection.
	maxQueuedBytes = 256 << 10
	// writeStepBytes is the most that is written at once, which shows whether the peer still reads.
	writeStepBytes = 256 << 10
	// minPingInterval keeps a peer from asking for a flood.
	minPingInterval = time.Millisecond
)

// outFrame is a frame on its way out.
type outFrame struct {
	head    []byte // the header and the control part
	payload [][]byte
	size    int
}

// buffersWriter is a connection that gathers a vector itself, as those of transport.TLS do.
type buffersWriter interface {
	WriteBuffers(*net.Buffers) (int64, error)
}

// frameWriter lets many goroutines write frames to one connection.
//
// A sender writes on its own goroutine, so a lone frame costs one system call and no hand-over.
// Small frames that find the connection busy are queued, and leave together with the next write.
// Every write starts with the queue, which keeps frames in the order of the calls that sent them.
type frameWriter struct {
	conn net.Conn
	// stall is the StallTimeout, or zero if writes wait as long as the connection lasts.
	stall time.Duration
	// alive ends with the connection, and fail ends it.
	alive context.Context
	fail  func(error) error

	// turn is full while somebody writes, and guards the fields of this group.
	turn        chan struct{}
	spare       []byte
	vector      [][]byte
	unwritten   [][]byte
	stepParts   [][]byte
	step        net.Buffers
	wrote       bool // since the last ping interval began
	interrupted chan struct{}

	// stepBegan is the time since born, and zero while nothing is being written.
	stepBegan atomic.Int64
	born      time.Time

	mu     sync.Mutex
	queued []byte
	// flush asks run to write the queue.
	flush chan struct{}
}

func newFrameWriter(alive context.Context, conn net.Conn, stall time.Duration, fail func(error) error) *frameWriter {
	return &frameWriter{
		conn: conn, stall: stall, alive: alive, fail: fail,
		born:        time.Now().Add(-1), // so that no step begins at zero
		turn:        make(chan struct{}, 1),
		interrupted: make(chan struct{}, 1),
		flush:       make(chan struct{}, 1),
	}
}

// send returns once f is written or queued. After an error, begun says whether the peer may yet
// get the frame. The end of ctx never harms the connection.
func (w *frameWriter) send(ctx context.Context, f *outFrame) (begun bool, err error) {
	if f.size > smallFrameBytes || !w.enqueue(f) {
		return w.sendNow(ctx, f)
	}
	select {
	case w.turn <- struct{}{}:
		_, err = w.write(ctx, &outFrame{})
		w.endTurn()
	default: // Whoever has the turn sees to the queue when it ends.
	}
	return true, err
}

// sendNow is send without the queue: on success the connection has taken the frame.
func (w *frameWriter) sendNow(ctx context.Context, f *outFrame) (begun bool, err error) {
	select {
	case w.turn <- struct{}{}:
		defer w.endTurn()
		return w.write(ctx, f)
	case <-ctx.Done():
		return false, ctx.Err()
	case <-w.alive.Done():
		return false, w.fail(net.ErrClosed)
	}
}

// post queues a frame without a body, and never waits. Callers bound how many they post.
func (w *frameWriter) post(h header) {
	var b [headerBytes]byte
	h.put(b[:])
	w.mu.Lock()
	w.queued = append(w.queued, b[:]...)
	w.mu.Unlock()
	w.askForFlush()
}

func (w *frameWriter) enqueue(f *outFrame) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queued)+f.size > maxQueuedBytes {
		return false
	}
	w.queued = append(w.queued, f.head...)
	for _, part := range f.payload {
		w.queued = append(w.queued, part...)
	}
	return true
}

func (w *frameWriter) endTurn() {
	<-w.turn
	w.mu.Lock()
	more := len(w.queued) > 0
	w.mu.Unlock()
	if more {
		w.askForFlush()
	}
}

func (w *frameWriter) askForFlush() {
	select {
	case w.flush <- struct{}{}:
	default:
	}
}

// write writes the queue and then f, which may be empty. The caller has the turn.
func (w *frameWriter) write(ctx context.Context, f *outFrame) (begun bool, err error) {
	w.mu.Lock()
	queued := w.queued
	w.queued, w.spare = w.spare[:0], nil
	w.mu.Unlock()
	if cap(queued) <= 2*maxQueuedBytes {
		w.spare = queued
	}
	w.vector = append(append(w.vector[:0], queued, f.head), f.payload...)
	w.unwritten = slices.DeleteFunc(w.vector, func(b []byte) bool { return len(b) == 0 })
	defer clear(w.vector)

	n, err := w.writeVector(ctx, len(queued)+f.size)
	begun = n > len(queued)
	switch {
	case err == nil:
		return begun, nil
	case !errors.Is(err, os.ErrDeadlineExceeded):
		return begun, w.fail(err)
	case ctx.Err() == nil:
		return begun, w.fail(fmt.Errorf("the peer has not read for as long as StallTimeout (%v) allows", w.stall))
	case begun:
		w.requeue(w.unwritten...)
	default:
		w.requeue(queued[n:])
	}
	return begun, ctx.Err()
}

// requeue copies what an interrupted write left over to the front of the queue. No new frame is
// begun before it is out, so there is never more than one frame's remainder.
func (w *frameWriter) requeue(parts ...[]byte) {
	rest := slices.Concat(parts...)
	if len(rest) == 0 { // TLS may still hold bytes that it has counted, and sends them with the next write.
		rest = make([]byte, headerBytes)
		header{kind: pingFrame}.put(rest)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queued = append(rest, w.queued...)
}

func (w *frameWriter) writeVector(ctx context.Context, size int) (written int, err error) {
	if size == 0 {
		return 0, nil
	}
	var deadline time.Time
	if w.stall > 0 {
		deadline = time.Now().Add(transferTime(w.stall, size))
	}
	if err := w.conn.SetWriteDeadline(deadline); err != nil {
		return 0, err
	}
	if ctx.Done() != nil {
		stop := context.AfterFunc(ctx, w.interrupt)
		defer func() {
			if !stop() {
				<-w.interrupted // or it could hit the next write
			}
		}()
	}
	w.wrote = true
	defer w.stepBegan.Store(0)
	for written < size && err == nil {
		w.stepBegan.Store(int64(time.Since(w.born)))
		var n int64
		n, err = w.writeStep()
		written += int(n)
		w.skip(int(n))
	}
	return written, err
}

func (w *frameWriter) writeStep() (int64, error) {
	w.stepParts = w.stepParts[:0]
	for i, room := 0, writeStepBytes; i < len(w.unwritten) && room > 0; i++ {
		part := w.unwritten[i][:min(len(w.unwritten[i]), room)]
		w.stepParts, room = append(w.stepParts, part), room-len(part)
	}
	defer clear(w.stepParts)
	w.step = w.stepParts
	if conn, ok := w.conn.(buffersWriter); ok {
		return conn.WriteBuffers(&w.step)
	}
	return w.step.WriteTo(w.conn)
}

// skip takes n bytes off the front of what is unwritten.
func (w *frameWriter) skip(n int) {
	for n > 0 && n >= len(w.unwritten[0]) {
		n, w.unwritten = n-len(w.unwritten[0]), w.unwritten[1:]
	}
	if n > 0 {
		w.unwritten[0] = w.unwritten[0][n:]
	}
}

// blockedFor returns how long the peer has kept the present step of a write waiting.
func (w *frameWriter) blockedFor() time.Duration {
	if began := w.stepBegan.Load(); began != 0 {
		return time.Since(w.born) - time.Duration(began)
	}
	return 0
}

func (w *frameWriter) interrupt() {
	_ = w.conn.SetWriteDeadline(time.Unix(1, 0)) // fails only once the write has, too
	w.interrupted <- struct{}{}
}

// run writes what senders left in the queue, and pings in every interval without a write, until
// the connection ends. The peer thus hears something at least every two intervals.
func (w *frameWriter) run(pingInterval time.Duration) {
	ticker := time.NewTicker(max(pingInterval, minPingInterval))
	defer ticker.Stop()
	ping := outFrame{head: make([]byte, headerBytes), size: headerBytes}
	header{kind: pingFrame}.put(ping.head)
	for {
		select {
		case <-w.alive.Done():
			return
		case <-w.flush:
			_, _ = w.sendNow(context.Background(), &outFrame{}) // A failure ends alive.
		case <-ticker.C:
			w.pingIfQuiet(&ping)
		}
	}
}

func (w *frameWriter) pingIfQuiet(ping *outFrame) {
	select {
	case w.turn <- struct{}{}:
	default:
		return
	}
	defer w.endTurn()
	if !w.wrote {
		_, _ = w.write(context.Background(), ping) // A failure ends alive.
	}
	w.wrote = false
}
