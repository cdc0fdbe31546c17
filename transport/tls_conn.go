package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// flushBytes is how much ciphertext is gathered for one write. Left alone, crypto/tls makes a
	// system call for every 16 KiB.
	flushBytes = 256 << 10
	// lingerTime is how long a peer whose handshake has failed is given to read why.
	lingerTime = time.Second
	// unexpectedMessage is a TLS alert, for a peer that has not begun with TLS.
	unexpectedMessage = "\x15\x03\x03\x00\x02\x02\x0a"
)

// tlsConn differs from tls.Conn in that a write that has timed out can be taken up again, as on
// TCP, and that Close never writes, and so never waits.
type tlsConn struct {
	net.Conn   // beneath TLS
	transport  *tlsTransport
	dialled    bool
	serverName string

	// turn is full during the handshake and each write.
	turn    chan struct{}
	failure error // of the handshake
	// peer is set once the handshake has succeeded, and after tls.
	peer    atomic.Pointer[SecureAddr]
	tls     *tls.Conn
	records recordBuffer
}

func (t *tlsTransport) newConn(raw net.Conn, serverName string, dialled bool) *tlsConn {
	return &tlsConn{
		Conn: raw, transport: t, dialled: dialled, serverName: serverName,
		turn: make(chan struct{}, 1), records: recordBuffer{Conn: raw, pool: &t.buffers},
	}
}

func (c *tlsConn) RemoteAddr() net.Addr {
	if peer := c.peer.Load(); peer != nil {
		return peer
	}
	return &SecureAddr{Addr: c.Conn.RemoteAddr()}
}

// handshake runs once, and gives later callers its result.
func (c *tlsConn) handshake(ctx context.Context) error {
	if c.peer.Load() != nil {
		return nil
	}
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	if c.peer.Load() != nil || c.failure != nil {
		return c.failure
	}
	limit := c.transport.cfg.HandshakeTimeout
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	switch err := c.negotiate(bounded); {
	case err == nil:
	case ctx.Err() != nil:
		c.failure = ctx.Err()
	case bounded.Err() != nil:
		c.failure = fmt.Errorf("no TLS handshake within %v: %w", limit, os.ErrDeadlineExceeded)
	default:
		if c.failure = explain(err); !c.dialled && errors.Is(c.failure, ErrHandshake) {
			c.linger(err)
		}
	}
	return c.failure
}

func (c *tlsConn) negotiate(ctx context.Context) error {
	creds, err := c.transport.keyring.fetch(ctx)
	if err != nil {
		return err
	}
	if c.dialled {
		c.tls = tls.Client(&c.records, clientConfig(creds, c.serverName))
	} else {
		c.tls = tls.Server(&c.records, c.transport.serverConfig(creds))
	}
	if err := c.tls.HandshakeContext(ctx); err != nil {
		return err
	}
	peer := &SecureAddr{Addr: c.Conn.RemoteAddr()}
	if chains := c.tls.ConnectionState().VerifiedChains; len(chains) > 0 {
		peer.Certificate, peer.Subject, peer.Node = chains[0][0], chains[0][0].Subject.String(), creds.provesNode(chains)
	}
	c.records.gathering = true
	c.peer.Store(peer)
	return nil
}

// linger reads on for a while. Closing at once would reset the connection, and the peer would see
// a broken pipe instead of the alert that says what is wrong.
func (c *tlsConn) linger(cause error) {
	_ = c.SetDeadline(time.Now().Add(lingerTime))
	if header, ok := errors.AsType[tls.RecordHeaderError](cause); ok && header.Conn != nil {
		_, _ = io.WriteString(c.Conn, unexpectedMessage)
	}
	_, _ = io.CopyN(io.Discard, c.Conn, flushBytes)
}

// explain has the failures of a handshake match ErrHandshake, unless the connection just broke.
func explain(err error) error {
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && header.Conn != nil {
		return fmt.Errorf("%w: the peer does not speak TLS; use it on both sides or on neither", ErrHandshake)
	}
	if isAlert(err) {
		return fmt.Errorf("%w: the peer refuses this side's certificate or settings: %w", ErrHandshake, err)
	}
	if _, broke := errors.AsType[net.Error](err); broke || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("during the TLS handshake: %w", err)
	}
	return fmt.Errorf("%w: %w", ErrHandshake, err)
}

func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

func (c *tlsConn) Read(b []byte) (int, error) {
	if err := c.handshake(context.Background()); err != nil {
		return 0, err
	}
	n, err := c.tls.Read(b)
	if err != nil && isAlert(err) { // In TLS 1.3, this is when a dialler hears that its certificate is refused.
		err = explain(err)
	}
	return n, err
}

func (c *tlsConn) Write(b []byte) (int, error) {
	n, err := c.WriteBuffers(&net.Buffers{b})
	return int(n), err
}

// WriteBuffers is net.Buffers.WriteTo with few writes beneath. It counts and consumes the bytes
// that it has encrypted. After a timeout some of those are still here, and lead the next write.
func (c *tlsConn) WriteBuffers(parts *net.Buffers) (total int64, err error) {
	if err := c.handshake(context.Background()); err != nil {
		return 0, err
	}
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	for err = c.records.flush(); err == nil && len(*parts) > 0; err = c.records.flush() {
		for room := flushBytes; room > 0 && len(*parts) > 0; {
			part := (*parts)[0]
			n, err := c.tls.Write(part[:min(len(part), room)])
			total, room = total+int64(n), room-n-recordOverhead
			if (*parts)[0] = part[n:]; n == len(part) {
				*parts = (*parts)[1:]
			}
			if err != nil {
				return total, err
			}
		}
	}
	return total, err
}

// recordOverhead is what TLS 1.3 adds to each record.
const recordOverhead = 22

// recordBuffer is what crypto/tls writes to. After the handshake it only gathers, so crypto/tls
// never sees a write fail, which it would take as final.
type recordBuffer struct {
	net.Conn
	pool      *sync.Pool
	gathering bool

	// mu is for the answers that a Read may add, such as to a key update.
	mu       sync.Mutex
	gathered *[]byte

	// sending is what flush has taken and not finished with, and sent how much of it is out.
	sending *[]byte
	sent    int
}

func (r *recordBuffer) Write(b []byte) (int, error) {
	if !r.gathering {
		return r.Conn.Write(b)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.gathered == nil {
		r.gathered = r.pool.Get().(*[]byte)
	}
	if len(*r.gathered) > 2*flushBytes {
		return 0, errors.New("the peer asks for TLS messages faster than they can be sent")
	}
	*r.gathered = append(*r.gathered, b...)
	return len(b), nil
}

// flush writes all that has been gathered. Only one goroutine may flush at a time.
func (r *recordBuffer) flush() error {
	for {
		if r.sending == nil {
			r.mu.Lock()
			r.sending, r.gathered = r.gathered, nil
			r.mu.Unlock()
		}
		if r.sending == nil {
			return nil
		}
		n, err := r.Conn.Write((*r.sending)[r.sent:])
		if r.sent += n; err != nil {
			return err
		}
		*r.sending = (*r.sending)[:0]
		r.pool.Put(r.sending)
		r.sending, r.sent = nil, 0
	}
}
