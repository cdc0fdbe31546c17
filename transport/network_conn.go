package transport

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// A Network fails with a socket's errors, by which other protocols' clients decide to try again.
var (
	errReset      = os.NewSyscallError("socket", syscall.ECONNRESET)
	errBrokenPipe = os.NewSyscallError("socket", syscall.EPIPE)
)

// link is a connection on a Network. Its mutex guards both ends.
type link struct {
	network           *Network
	route             route
	mu                sync.Mutex
	dialler, acceptor conn
	wasReset          bool
}

func newLink(n *Network, r route, f fault, from, to address) *link {
	l := &link{network: n, route: r}
	l.dialler.init(l, from, &l.acceptor)
	l.acceptor.init(l, to, &l.dialler)
	l.setFault(f)
	return l
}

func (l *link) setFault(f fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	l.dialler.in.advance(now)
	l.acceptor.in.advance(now)
	l.dialler.in.fault = f
	f.muted = false
	l.acceptor.in.fault = f
	l.wakeAll()
}

func (l *link) reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wasReset = true
	l.dialler.in, l.acceptor.in = pipe{}, pipe{}
	l.wakeAll()
}

func (l *link) wakeAll() {
	for _, c := range []*conn{&l.dialler, &l.acceptor} {
		c.reads.changed.Broadcast()
		c.writes.changed.Broadcast()
	}
}

// waiters are the reads, or the writes, of one end.
type waiters struct {
	changed  sync.Cond
	deadline time.Time
}

// wait returns at a broadcast, at the deadline, or at due unless that is zero.
func (w *waiters) wait(due time.Time) {
	if due.IsZero() || !w.deadline.IsZero() && w.deadline.Before(due) {
		due = w.deadline
	}
	if !due.IsZero() {
		defer time.AfterFunc(time.Until(due), func() {
			w.changed.L.Lock()
			defer w.changed.L.Unlock()
			w.changed.Broadcast()
		}).Stop()
	}
	w.changed.Wait()
}

// conn is one end of a link.
type conn struct {
	link          *link
	addr          address
	peer          *conn
	in            pipe
	reads, writes waiters
	// writing keeps concurrent writes from interleaving.
	writing bool
	closed  bool
}

func (c *conn) init(l *link, addr address, peer *conn) {
	c.link, c.addr, c.peer = l, addr, peer
	c.reads.changed.L, c.writes.changed.L = &l.mu, &l.mu
}

func (c *conn) LocalAddr() net.Addr  { return c.addr }
func (c *conn) RemoteAddr() net.Addr { return c.peer.addr }

func (c *conn) opError(op string, err error) error { return opError(op, c.peer.addr, err) }

// check returns what stops w's operations at present, if anything.
func (c *conn) check(w *waiters, now time.Time) error {
	switch {
	case c.closed:
		return net.ErrClosed
	case c.link.wasReset:
		return errReset
	case !w.deadline.IsZero() && !now.Before(w.deadline):
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (c *conn) Read(b []byte) (int, error) {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	for {
		now := time.Now()
		if err := c.check(&c.reads, now); err != nil {
			return 0, c.opError("read", err)
		}
		due := c.in.advance(now)
		if n := c.in.pop(b); n > 0 || len(b) == 0 {
			c.peer.writes.changed.Broadcast()
			return n, nil
		}
		if c.in.closeArrived() {
			return 0, io.EOF
		}
		c.reads.wait(due)
	}
}

func (c *conn) Write(b []byte) (n int, err error) {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	for c.writing { // Whatever would end this wait ends the write in progress too.
		c.writes.changed.Wait()
	}
	c.writing = true
	n, err = c.write(b)
	c.writing = false
	c.peer.in.greeted = c.peer.in.greeted || n > 0
	c.writes.changed.Broadcast()
	return n, err
}

func (c *conn) write(b []byte) (n int, err error) {
	out := &c.peer.in
	for {
		now := time.Now()
		if err := c.check(&c.writes, now); err != nil {
			return n, c.opError("write", err)
		}
		due := c.in.advance(now)
		if c.in.closeArrived() {
			return n, c.opError("write", errBrokenPipe)
		}
		if fits := min(len(b)-n, out.room()); fits > 0 {
			out.push(b[n:n+fits], now)
			n += fits
			c.peer.reads.changed.Broadcast()
		}
		if n == len(b) {
			return n, nil
		}
		c.writes.wait(due)
	}
}

func (c *conn) Close() error {
	n := c.link.network
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.closeConn(c)
}

func (c *conn) shut() (wasOpen, peerOpen bool) {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	if wasOpen = !c.closed; wasOpen {
		c.closed = true
		c.peer.in.push(nil, time.Now())
		c.link.wakeAll()
	}
	return wasOpen, !c.peer.closed
}

func (c *conn) SetDeadline(t time.Time) error {
	if err := c.SetReadDeadline(t); err != nil {
		return err
	}
	return c.SetWriteDeadline(t)
}

func (c *conn) SetReadDeadline(t time.Time) error  { return c.setDeadline(&c.reads, t) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.setDeadline(&c.writes, t) }

func (c *conn) setDeadline(w *waiters, t time.Time) error {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	if c.closed {
		return c.opError("set", net.ErrClosed)
	}
	w.deadline = t
	w.changed.Broadcast()
	return nil
}
