package portmux

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/transport"
)

type fixture struct {
	*Mux
	t    *testing.T
	host transport.Transport
	addr string
}

func newFixture(t *testing.T, host transport.Transport, addr string) *fixture {
	l, err := host.Listen(addr)
	require.NoError(t, err)
	f := &fixture{Mux: New(host, l, nil), t: t, host: host, addr: l.Addr().String()}
	t.Cleanup(func() { assert.NoError(t, f.Close()) })
	return f
}

func withMux(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t, transport.NewNetwork().Host("a"), "a:1")) })
}

func (f *fixture) dial(via transport.Transport, text string) net.Conn {
	conn, err := via.Dial(f.t.Context(), f.addr)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	if text != "" {
		_, err = conn.Write([]byte(text))
		require.NoError(f.t, err)
	}
	return conn
}

func (f *fixture) listen(s Service) net.Listener {
	l, err := f.Transport(s).Listen("ignored")
	require.NoError(f.t, err)
	return l
}

func (f *fixture) accept(l net.Listener, want string) net.Conn {
	conn, err := l.Accept()
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	got := make([]byte, len(want))
	_, err = io.ReadFull(conn, got)
	require.NoError(f.t, err)
	assert.Equal(f.t, want, string(got))
	return conn
}

func timeUntilDropped(t *testing.T, conn net.Conn) time.Duration {
	start := time.Now()
	_, err := conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
	return time.Since(start)
}

func TestEachServiceGetsItsOwnRawTCPConnections(t *testing.T) {
	f := newFixture(t, transport.TCP(), "127.0.0.1:0")
	clients, quorum := f.listen(Client), f.listen(Quorum)
	assert.Equal(t, f.addr, quorum.Addr().String())
	assert.IsType(t, &net.TCPConn{}, f.dial(f.Transport(Quorum), "vote"))
	f.dial(Dialer(f.host, Client), "fetch")
	assert.IsType(t, &net.TCPConn{}, f.accept(clients, "fetch"))
	f.accept(quorum, "vote")
}

func TestConnectionWaitsForALateServiceAndKeepsNoDeadline(t *testing.T) {
	withMux(t, func(t *testing.T, f *fixture) {
		dialled := f.dial(f.Transport(Control), "early")
		time.Sleep(pendingTimeout / 2)
		accepted := f.accept(f.listen(Control), "early")
		time.AfterFunc(time.Hour, func() { _ = dialled.Close() })
		assert.Equal(t, time.Hour, timeUntilDropped(t, accepted))
	})
}

func TestStrayConnectionsAreDropped(t *testing.T) {
	withMux(t, func(t *testing.T, f *fixture) {
		assert.Zero(t, timeUntilDropped(t, f.dial(f.host, "GET / HTTP/1.1")))
		assert.Zero(t, timeUntilDropped(t, f.dial(f.host, "XXXX\x01")))
		assert.Zero(t, timeUntilDropped(t, f.dial(f.Transport(99), "")))
		assert.Equal(t, pendingTimeout, timeUntilDropped(t, f.dial(f.host, "RP")))
		assert.Equal(t, pendingTimeout, timeUntilDropped(t, f.dial(f.Transport(Client), "")))
	})
}

func TestCrowdAtOneServiceIsBoundedAndSparesTheOthers(t *testing.T) {
	withMux(t, func(t *testing.T, f *fixture) {
		start := time.Now()
		for range maxPending {
			f.dial(f.Transport(Client), "")
		}
		synctest.Wait()
		timeUntilDropped(t, f.dial(f.Transport(Client), ""))
		f.dial(f.Transport(Quorum), "vote")
		f.accept(f.listen(Quorum), "vote")
		assert.Zero(t, time.Since(start))
	})
}

func TestSilentCrowdIsBoundedAndPasses(t *testing.T) {
	withMux(t, func(t *testing.T, f *fixture) {
		start := time.Now()
		for range maxPending {
			f.dial(f.host, "")
		}
		f.dial(f.Transport(Quorum), "vote")
		f.accept(f.listen(Quorum), "vote")
		assert.Equal(t, pendingTimeout, time.Since(start))
	})
}

func TestServiceCanStopAndListenAgain(t *testing.T) {
	withMux(t, func(t *testing.T, f *fixture) {
		l := f.listen(Client)
		_, err := f.Transport(Client).Listen("")
		assert.ErrorContains(t, err, "already has a listener")
		require.NoError(t, l.Close())
		assert.Zero(t, timeUntilDropped(t, f.dial(f.Transport(Client), "")))

		l = f.listen(Client)
		f.dial(f.Transport(Client), "again")
		f.accept(l, "again")
	})
}

func TestCloseEndsWaitingConnectionsAndListenersAtOnce(t *testing.T) {
	withMux(t, func(t *testing.T, f *fixture) {
		l := f.listen(Client)
		silent, waiting := f.dial(f.host, ""), f.dial(f.Transport(Quorum), "")
		synctest.Wait()
		start := time.Now()
		require.NoError(t, f.Close())
		timeUntilDropped(t, silent)
		timeUntilDropped(t, waiting)
		assert.Zero(t, time.Since(start))

		_, err := l.Accept()
		assert.ErrorIs(t, err, net.ErrClosed)
		_, err = f.Transport(Control).Listen("")
		assert.ErrorIs(t, err, net.ErrClosed)
		_, err = f.Transport(Client).Dial(t.Context(), f.addr)
		assert.ErrorIs(t, err, transport.ErrRefused)
	})
}

func TestMuxWithoutListenerAcceptsNothingUntilClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(transport.NewNetwork().Host("a"), nil, nil)
		l, err := m.Transport(Client).Listen("")
		require.NoError(t, err)
		assert.Empty(t, l.Addr().String())
		start := time.Now()
		time.AfterFunc(time.Hour, func() { _ = m.Close() })
		_, err = l.Accept()
		assert.ErrorIs(t, err, net.ErrClosed)
		assert.Equal(t, time.Hour, time.Since(start))
	})
}
