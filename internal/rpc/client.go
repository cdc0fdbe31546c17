package rpc

import (
	"context"
	"sync"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/transport"
)

// Client makes calls to one address, over one connection at a time. It is safe for concurrent use.
type Client struct {
	endpoint  *endpoint
	transport transport.Transport
	addr      string

	ctx      context.Context
	cancel   context.CancelFunc
	routines sync.WaitGroup

	mu     sync.Mutex
	latest *dialAttempt
}

// dialAttempt is shared by the calls that need it, and belongs to none: it goes on when they give
// up, so that callers with short deadlines get through in the end.
type dialAttempt struct {
	done chan struct{} // closed once conn or err is set
	conn *clientConn
	err  error
}

func (d *dialAttempt) finished() bool {
	select {
	case <-d.done:
		return true
	default:
		return false
	}
}

// NewClient does no I/O. A call dials if there is no working connection, without any pause after a
// failure: callers pace themselves.
func NewClient(t transport.Transport, addr string, o Options) *Client {
	c := &Client{endpoint: newEndpoint(o), transport: t, addr: addr}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// Close ends the connection and every call. Their errors, and those of later calls, match
// errcode.ErrClosed as well as errcode.ErrUnavailable.
func (c *Client) Close() error {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.routines.Wait()
	return nil
}

func (c *Client) connect(ctx context.Context) (*clientConn, error) {
	if err := ctx.Err(); err != nil {
		return nil, unavailable(c.addr, err)
	}
	d := c.attempt()
	if d == nil {
		return nil, unavailable(c.addr, errcode.ErrClosed)
	}
	if !d.finished() {
		select {
		case <-d.done:
		case <-ctx.Done():
			return nil, unavailable(c.addr, ctx.Err())
		}
	}
	return d.conn, d.err
}

// attempt returns the dial that is running or whose connection works, or else starts one. It
// returns nil after Close.
func (c *Client) attempt() *dialAttempt {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return nil
	}
	if d := c.latest; d != nil && (!d.finished() || d.err == nil && d.conn.stream.err() == nil) {
		return d
	}
	d := &dialAttempt{done: make(chan struct{})}
	c.latest = d
	c.routines.Go(func() { c.runConnection(d) })
	return d
}

func (c *Client) runConnection(d *dialAttempt) {
	conn, peer, err := c.endpoint.dial(c.ctx, c.transport, c.addr)
	if err != nil {
		if d.err = err; c.ctx.Err() != nil {
			d.err = unavailable(c.addr, errcode.ErrClosed)
		}
		close(d.done)
		return
	}
	s := c.endpoint.newStream(conn, c.addr, peer, 0)
	defer context.AfterFunc(c.ctx, func() { _ = s.fail(errcode.ErrClosed) })()
	d.conn = newClientConn(s, int(peer.MaxCalls))
	close(d.done)
	d.conn.run()
	_ = s.Close()
}
