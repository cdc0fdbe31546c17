package transport

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// pair is a network on which host a has dialled host b.
type pair struct {
	*Network
	t        *testing.T
	listener net.Listener
	a, b     net.Conn
}

func withPair(t *testing.T, test func(*testing.T, *pair)) {
	synctest.Test(t, func(t *testing.T) {
		p := &pair{Network: NewNetwork(), t: t}
		var err error
		p.listener, err = p.Host("b").Listen("service")
		require.NoError(t, err)
		p.a, p.b = p.connect("a")
		test(t, p)
	})
}

func (p *pair) connect(from string) (dialled, accepted net.Conn) {
	dialled, err := p.Host(from).Dial(p.t.Context(), "service")
	require.NoError(p.t, err)
	accepted, err = p.listener.Accept()
	require.NoError(p.t, err)
	return dialled, accepted
}

func (p *pair) dialError(from string) error {
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Hour)
	defer cancel()
	_, err := p.Host(from).Dial(ctx, "service")
	return err
}

func (p *pair) send(c net.Conn, text string) {
	_, err := c.Write([]byte(text))
	require.NoError(p.t, err)
}

// hear returns what one read brings within an hour.
func hear(c net.Conn) string {
	_ = c.SetReadDeadline(time.Now().Add(time.Hour))
	b := make([]byte, 100)
	n, err := c.Read(b)
	switch {
	case err == nil:
		return string(b[:n])
	case errors.Is(err, io.EOF):
		return "<eof>"
	case os.IsTimeout(err):
		return "<silence>"
	}
	return "<broken>"
}

func TestCutHoldsBytesAndClosesUntilHeal(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.send(p.a, "before")
		p.Cut("a", "b")
		p.send(p.a, "during")
		p.send(p.b, "back")
		assert.Equal(t, "<silence>", hear(p.a))
		require.NoError(t, p.a.Close())
		assert.Equal(t, "before", hear(p.b))
		assert.Equal(t, "<silence>", hear(p.b))
		p.send(p.b, "unaware of the close")

		time.AfterFunc(time.Minute, p.Heal)
		assert.Equal(t, "during", hear(p.b))
		assert.Equal(t, "<eof>", hear(p.b))
	})
}

func TestFaultsCoverOnlyTheNamedDiallerAndTarget(t *testing.T) {
	for pattern, want := range map[route]string{
		{"a", "b"}: "<silence>", {"", "b"}: "<silence>", {"a", ""}: "<silence>", {"", ""}: "<silence>",
		{"b", "a"}: "x", {"c", "b"}: "x", {"a", "c"}: "x",
	} {
		withPair(t, func(t *testing.T, p *pair) {
			p.Cut(pattern.from, pattern.to)
			p.send(p.a, "x")
			assert.Equal(t, want, hear(p.b), pattern)
		})
	}
}

func TestDialHangsThroughACutEvenIfNobodyListens(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.Cut("a", "b")
		assert.ErrorIs(t, p.dialError("a"), context.DeadlineExceeded)
		p.Kill("b")
		assert.ErrorIs(t, p.dialError("a"), context.DeadlineExceeded)
		assert.ErrorIs(t, p.dialError("c"), ErrRefused)
		time.AfterFunc(time.Minute, p.Heal)
		assert.ErrorIs(t, p.dialError("a"), ErrRefused)
	})
}

func TestMuteHoldsRepliesExceptTheFirstWrite(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.send(p.b, "hello")
		p.Mute("a", "b")
		p.send(p.b, "reply")
		p.send(p.a, "request")
		assert.Equal(t, "request", hear(p.b))
		assert.Equal(t, "hello", hear(p.a))
		assert.Equal(t, "<silence>", hear(p.a))

		dialled, accepted := p.connect("a")
		p.send(accepted, "hello")
		p.send(accepted, "reply")
		assert.Equal(t, "hello", hear(dialled))
		assert.Equal(t, "<silence>", hear(dialled))
		p.Heal()
		assert.Equal(t, "reply", hear(dialled))
		assert.Equal(t, "reply", hear(p.a))
	})
}

func TestDelayIsPipelinedAndAppliesBothWays(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.Delay("a", "b", time.Second)
		start := time.Now()
		p.send(p.a, "1")
		p.send(p.a, "2")
		time.Sleep(time.Millisecond)
		p.send(p.a, "3")
		assert.Equal(t, "12", hear(p.b))
		assert.Equal(t, time.Second, time.Since(start))
		assert.Equal(t, "3", hear(p.b))
		require.NoError(t, p.b.Close())
		assert.Equal(t, "<eof>", hear(p.a))
		assert.Equal(t, 2*time.Second+time.Millisecond, time.Since(start))
	})
}

func TestResetBreaksBothEndsButNotNewConnections(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		otherDialled, otherAccepted := p.connect("c")
		p.send(p.a, "lost")
		time.AfterFunc(time.Minute, func() { p.Reset("a", "b") })
		assert.Equal(t, "<broken>", hear(p.a))
		assert.Equal(t, "<broken>", hear(p.b))
		_, err := p.a.Write([]byte("x"))
		assert.Error(t, err)

		p.send(otherDialled, "x")
		assert.Equal(t, "x", hear(otherAccepted))
		assert.NoError(t, p.dialError("a"))
	})
}

func TestFailuresMatchThoseOfASocket(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		other, _ := p.connect("c")
		p.Reset("a", "b")
		_, err := p.a.Read(make([]byte, 1))
		assert.ErrorIs(t, err, syscall.ECONNRESET)
		p.Kill("b")
		assert.Equal(t, "<eof>", hear(other))
		_, err = other.Write([]byte("x"))
		assert.ErrorIs(t, err, syscall.EPIPE)
		assert.ErrorIs(t, p.dialError("a"), errnoRefused)
	})
}

func TestKillEndsEverythingOfTheHostAndAllowsAFreshStart(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		old := p.Host("b")
		unaccepted, err := p.Host("a").Dial(t.Context(), "service")
		require.NoError(t, err)
		p.send(p.b, "last words")
		p.Kill("b")

		assert.Equal(t, "last words", hear(p.a))
		assert.Equal(t, "<eof>", hear(p.a))
		assert.Equal(t, "<eof>", hear(unaccepted))
		assert.Equal(t, "<broken>", hear(p.b))
		assert.ErrorIs(t, p.dialError("a"), ErrRefused)

		_, err = p.Host("b").Listen("service")
		require.NoError(t, err)
		assert.ErrorIs(t, p.listener.Close(), net.ErrClosed)
		assert.NoError(t, p.dialError("a"), "closing the dead listener must spare its successor")
		_, err = old.Listen("other")
		assert.ErrorIs(t, err, net.ErrClosed)
		_, err = old.Dial(t.Context(), "service")
		assert.ErrorIs(t, err, net.ErrClosed)
	})
}

func TestBuffersAndBacklogAreBounded(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		require.NoError(t, p.a.SetWriteDeadline(time.Now().Add(time.Hour)))
		n, err := p.a.Write(make([]byte, 2*windowBytes))
		assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.Equal(t, windowBytes, n)

		for range maxBacklog {
			require.NoError(t, p.dialError("a"))
		}
		assert.ErrorIs(t, p.dialError("a"), context.DeadlineExceeded)
	})
}

func TestNetworkForgetsClosedConnections(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		require.NoError(t, p.a.Close())
		require.NoError(t, p.b.Close())
		assert.Empty(t, p.links)
	})
}
