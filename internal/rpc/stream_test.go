package rpc

import (
	"bytes"
	"context"
	"io"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/transport"
)

// streams are the two ends of a stream, whose handler waits for its context.
type streams struct {
	*transport.Network
	near, far *Stream
	acceptor  *Acceptor
}

func withStreams(t *testing.T, test func(*testing.T, streams)) {
	synctest.Test(t, func(t *testing.T) {
		s := streams{Network: transport.NewNetwork()}
		l, err := s.Host("server").Listen(serverAddr)
		require.NoError(t, err)
		accepted := make(chan *Stream, 1)
		s.acceptor = Serve(l, Options{}, func(ctx context.Context, far *Stream) {
			accepted <- far
			<-ctx.Done()
		})
		defer func() { assert.NoError(t, s.acceptor.Close()) }()
		s.near, err = Dial(t.Context(), s.Host("client"), serverAddr, Options{})
		require.NoError(t, err)
		defer func() { assert.NoError(t, s.near.Close()) }()
		s.far = <-accepted
		test(t, s)
	})
}

func receiveError(s *Stream) error {
	_, err := Receive(s, &note{})
	return err
}

func TestStreamDeliversEverythingSentBeforeClose(t *testing.T) {
	withStreams(t, func(t *testing.T, s streams) {
		go func() {
			assert.ErrorIs(t, Send(s.far, &note{}, make([]byte, 66<<20)), ErrTooLarge)
			for n := range 30 {
				assert.NoError(t, Send(s.far, &note{N: n}, randomBytes(n, sizeFor(n))))
			}
			_ = s.far.Close()
		}()
		for n := range 30 {
			var got note
			payload, err := Receive(s.near, &got)
			require.NoError(t, err)
			assert.Equal(t, n, got.N)
			assert.True(t, bytes.Equal(randomBytes(n, sizeFor(n)), payload))
		}
		assertNotSent(t, receiveError(s.near), io.EOF)
		assertNotSent(t, Send(s.near, &note{}), io.EOF)
	})
}

func TestStreamOutlastsAPeerThatIsBusyButNotOneThatIsCutOff(t *testing.T) {
	withStreams(t, func(t *testing.T, s streams) {
		time.AfterFunc(10*idle, func() { _ = Send(s.far, &note{}) })
		require.NoError(t, receiveError(s.near))
		time.Sleep(10 * idle)
		require.NoError(t, Send(s.near, &note{}))
		require.NoError(t, receiveError(s.far))

		s.Cut("", "")
		start := time.Now()
		assert.ErrorIs(t, receiveError(s.near), errcode.ErrUnavailable)
		assert.Equal(t, idle, time.Since(start))
	})
}

func TestSendToAPeerThatDoesNotReadIsBounded(t *testing.T) {
	withStreams(t, func(t *testing.T, s streams) {
		start := time.Now()
		assert.ErrorContains(t, Send(s.near, &note{}, make([]byte, 8<<20)), "StallTimeout")
		assert.Equal(t, 2*stall, time.Since(start))
	})
}

func TestAcceptorCloseEndsSendAndReceiveAtOnce(t *testing.T) {
	withStreams(t, func(t *testing.T, s streams) {
		results := make(chan error)
		go func() { results <- Send(s.far, &note{}, make([]byte, overWindow)) }()
		go func() { results <- receiveError(s.far) }()
		synctest.Wait()
		start := time.Now()
		require.NoError(t, s.acceptor.Close())
		assert.ErrorIs(t, <-results, errcode.ErrClosed)
		assert.ErrorIs(t, <-results, errcode.ErrClosed)
		assert.Zero(t, time.Since(start))
	})
}

func TestReceiveBufferIsReusedUntilTheStreamIdles(t *testing.T) {
	withStreams(t, func(t *testing.T, s streams) {
		bufferEnd := func(size int) *byte {
			require.NoError(t, Send(s.far, &note{}, make([]byte, size)))
			_, err := Receive(s.near, &note{})
			require.NoError(t, err)
			buffer := s.near.reader.reused
			return &buffer[:cap(buffer)][cap(buffer)-1]
		}
		first := bufferEnd(1 << 20)
		assert.Same(t, first, bufferEnd(10))
		assert.Same(t, first, bufferEnd(1<<20))

		time.AfterFunc(idle, func() { _ = s.far.Close() })
		require.Error(t, receiveError(s.near))
		assert.Nil(t, s.near.reader.reused)
	})
}

func TestDeclaredSizeIsNotAllocatedBeforeItArrives(t *testing.T) {
	withStreams(t, func(t *testing.T, s streams) {
		_, err := s.far.conn.Write(rawFrame(header{kind: messageFrame, payloadBytes: 64 << 20}, 1, 2, 3))
		require.NoError(t, err)
		require.NoError(t, s.far.Close())
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		assert.ErrorIs(t, receiveError(s.near), io.ErrUnexpectedEOF)
		runtime.ReadMemStats(&after)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(4*firstStepBytes))
	})
}
