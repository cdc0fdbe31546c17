package rpc

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/transport"
)

func TestCrashEndsCallsThenIsRefusedThenRedialledAtOnce(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		start, p := time.Now(), f.start(f.client, hold, 0, 0)
		f.Kill("server")
		assertOutcomeUnknown(t, f.wait(p))
		<-f.cancelled
		assertNotSent(t, f.echoError(f.client, 0), transport.ErrRefused)
		f.startServer(Options{})
		assert.NoError(t, f.echoError(f.client, 0))
		assert.Zero(t, time.Since(start))
	})
}

func TestSilentCutEndsCallsWritesAndHandlers(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		start, p := time.Now(), f.start(f.client, hold, 0, 0)
		f.Cut("client", "server")
		assertOutcomeUnknown(t, f.echoError(f.client, overWindow))
		assert.ErrorContains(t, f.wait(p), "silent for 10s")
		<-f.cancelled
		assert.Equal(t, idle, time.Since(start))
	})
}

func TestHangingDialHonoursEachCallersContextAndIsBounded(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		f.Cut("client", "server")
		start := time.Now()
		_, _, err := Call(f.within(time.Second), f.client, echo, &note{})
		assertNotSent(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(start))

		err = f.echoError(f.client, 0)
		assert.True(t, errcode.Retriable(err))
		assert.NotErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, idle, time.Since(start))
	})
}

func TestMutedClientReconnectsAndItsRequestsTakeEffect(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		close(f.release)
		f.Mute("client", "server")
		for n := range 3 {
			assertOutcomeUnknown(t, f.wait(f.start(f.client, hold, n, 0)))
			assert.Equal(t, n, <-f.held)
		}
	})
}

func TestPingsKeepAQuietConnectionWhateverEachSidesTimeout(t *testing.T) {
	for _, timeouts := range [][2]time.Duration{{time.Second, time.Hour}, {time.Hour, time.Second}} {
		withServer(t, Options{IdleTimeout: timeouts[0]}, func(t *testing.T, f *fixture) {
			p := f.start(f.newClient(Options{IdleTimeout: timeouts[1]}), hold, 0, 0)
			time.Sleep(time.Minute)
			close(f.release)
			assert.NoError(t, f.wait(p))
		})
	}
}

func TestSlowOrderedHandlerIsNotTakenForSilence(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		p := f.start(f.client, holdInOrder, 0, 0)
		time.AfterFunc(10*stall, func() { close(f.release) })
		assert.NoError(t, f.echoError(f.client, overWindow))
		assert.NoError(t, f.wait(p))
	})
}

func TestHeldUpServerStillNoticesThatTheClientLeft(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		f.start(f.client, holdInOrder, 0, 0)
		require.NoError(t, f.client.Close())
		time.Sleep(idle)
		assert.Len(t, f.cancelled, 1)
	})
}

func TestClientCloseIsPromptWhateverCallsWaitFor(t *testing.T) {
	for name, prepare := range map[string]func(*fixture){
		"a dial":  func(f *fixture) { f.Cut("client", "server") },
		"a hello": func(f *fixture) { f.Delay("client", "server", time.Hour) },
		"a write": func(f *fixture) { f.start(f.client, holdInOrder, 0, 0) },
		"a slot":  func(f *fixture) { f.start(f.client, hold, 0, 0); f.start(f.client, hold, 0, 0) },
		"a reply": func(*fixture) {},
	} {
		withServer(t, Options{MaxCalls: 2}, func(t *testing.T, f *fixture) {
			prepare(f)
			result := make(chan error)
			go func() {
				_, _, err := Call(t.Context(), f.client, hold, &note{}, make([]byte, overWindow))
				result <- err
			}()
			synctest.Wait()
			start := time.Now()
			go func() { _ = f.client.Close() }()
			require.NoError(t, f.client.Close())
			assert.ErrorIs(t, <-result, errcode.ErrClosed, name)
			assertNotSent(t, f.echoError(f.client, 0), errcode.ErrClosed)
			require.NoError(t, f.server.Close())
			assert.Zero(t, time.Since(start), name)
		})
	}
}

func TestServerCloseJoinsHandlersAndNeverClaimsThatTheyDidNothing(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		concurrent, ordered := f.start(f.client, hold, 0, 0), f.start(f.client, holdInOrder, 0, 0)
		_, err := f.Host("silent").Dial(t.Context(), serverAddr)
		require.NoError(t, err)
		synctest.Wait()
		start := time.Now()
		require.NoError(t, f.server.Close())
		assert.Len(t, f.cancelled, 2)
		assertOutcomeUnknown(t, f.wait(concurrent))
		assertOutcomeUnknown(t, f.wait(ordered))
		assert.Zero(t, time.Since(start))

		l, err := f.Host("server").Listen(serverAddr)
		require.NoError(t, err)
		f.server.Serve(l)
		assertNotSent(t, f.echoError(f.client, 0), transport.ErrRefused)
	})
}
