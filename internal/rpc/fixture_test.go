package rpc

import (
	"context"
	"math/rand/v2"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/transport"
)

type note struct {
	N    int
	Text string
}

const (
	echo Method[note, note] = iota + 1
	hold
	holdInOrder
	custom
)

const (
	serverAddr = "server:1"
	idle       = 10 * time.Second
	stall      = 30 * time.Second
	// overWindow is more than a connection in memory buffers.
	overWindow = 6 << 20
)

// fixture is a server on a network in memory. Its hold methods wait until release is closed.
type fixture struct {
	*transport.Network
	t       *testing.T
	server  *Server
	client  *Client
	release chan struct{}
	// held and cancelled get the N of each call that a hold method begins, and sees cancelled.
	held, cancelled chan int
}

func withServer(t *testing.T, o Options, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{
			Network: transport.NewNetwork(), t: t,
			release: make(chan struct{}), held: make(chan int, 10_000), cancelled: make(chan int, 10_000),
		}
		f.startServer(o)
		f.client = f.newClient(Options{})
		test(t, f)
	})
}

func echoHandler(_ context.Context, req *note, payload []byte) (*note, [][]byte, error) {
	return req, [][]byte{payload[:len(payload)/2], nil, payload[len(payload)/2:]}, nil
}

func (f *fixture) startServer(o Options) {
	s := NewServer(o)
	Handle(s, echo, echoHandler)
	Handle(s, hold, func(ctx context.Context, req *note, _ []byte) (*note, [][]byte, error) {
		return req, nil, f.hold(ctx, req.N)
	})
	HandleOrdered(s, holdInOrder, func(ctx context.Context, req *note, _ []byte) (func(context.Context) (*note, error), error) {
		return nil, f.hold(ctx, req.N)
	})
	l, err := f.Host("server").Listen(serverAddr)
	require.NoError(f.t, err)
	s.Serve(l)
	f.t.Cleanup(func() { assert.NoError(f.t, s.Close()) })
	f.server = s
}

func (f *fixture) hold(ctx context.Context, n int) error {
	f.held <- n
	select {
	case <-f.release:
		return nil
	case <-ctx.Done():
		f.cancelled <- n
		return ctx.Err()
	}
}

func (f *fixture) newClient(o Options) *Client {
	c := NewClient(f.Host("client"), serverAddr, o)
	f.t.Cleanup(func() { assert.NoError(f.t, c.Close()) })
	return c
}

// within returns a context that ends after d.
func (f *fixture) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(f.t.Context(), d)
	f.t.Cleanup(cancel)
	return ctx
}

func (f *fixture) start(c *Client, m Method[note, note], n, payloadBytes int) *Pending[note] {
	p, err := Start(f.t.Context(), c, m, &note{N: n}, make([]byte, payloadBytes))
	require.NoError(f.t, err)
	synctest.Wait()
	return p
}

func (f *fixture) wait(p *Pending[note]) error {
	_, _, err := p.Wait(f.t.Context())
	return err
}

func (f *fixture) echoError(c *Client, payloadBytes int) error {
	_, _, err := Call(f.t.Context(), c, echo, &note{}, make([]byte, payloadBytes))
	return err
}

// rawConn has shaken hands, and then says only what the test writes.
func (f *fixture) rawConn() net.Conn {
	conn, _, err := newEndpoint(Options{}).dial(f.t.Context(), f.Host("raw"), serverAddr)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func rawFrame(h header, body ...byte) []byte {
	b := make([]byte, headerBytes)
	h.put(b)
	return append(b, body...)
}

// keepWriting writes b every second until the connection ends.
func keepWriting(conn net.Conn, b []byte) {
	for {
		if _, err := conn.Write(b); err != nil {
			return
		}
		time.Sleep(time.Second)
	}
}

func randomBytes(seed, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(b)
	return b
}

func assertNotSent(t *testing.T, err, cause error) {
	t.Helper()
	assert.ErrorIs(t, err, cause)
	assert.ErrorIs(t, err, errcode.ErrUnavailable)
	assert.NotErrorIs(t, err, errcode.ErrOutcomeUnknown)
}

func assertOutcomeUnknown(t *testing.T, err error) {
	t.Helper()
	assert.ErrorIs(t, err, errcode.ErrUnavailable)
	assert.ErrorIs(t, err, errcode.ErrOutcomeUnknown)
}
