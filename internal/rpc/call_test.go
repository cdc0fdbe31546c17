package rpc

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/wire"
	"github.com/replog/replog/transport"
)

// sizeFor mixes frames that are queued, written directly, and read in several steps.
func sizeFor(n int) int {
	return []int{0, 1, 900, smallFrameBytes, 40, 2*firstStepBytes + 1, 5000}[n%7]
}

func newTCPClient(tb testing.TB, s *Server) *Client {
	l, err := transport.TCP().Listen("127.0.0.1:0")
	require.NoError(tb, err)
	s.Serve(l)
	c := NewClient(transport.TCP(), l.Addr().String(), Options{})
	tb.Cleanup(func() {
		assert.NoError(tb, c.Close())
		assert.NoError(tb, s.Close())
	})
	return c
}

func TestConcurrentCallsOverTCPGetTheirOwnRepliesWhileOthersGiveUp(t *testing.T) {
	s := NewServer(Options{})
	Handle(s, echo, echoHandler)
	c := newTCPClient(t, s)
	var callers sync.WaitGroup
	for caller := range 12 {
		callers.Go(func() {
			for n := caller * 100; n < caller*100+28; n++ {
				payload := randomBytes(n, sizeFor(n))
				ctx, cancel := context.WithCancel(t.Context())
				impatient := caller%3 == 0
				if impatient {
					go cancel()
				}
				resp, got, err := Call(ctx, c, echo, &note{N: n}, payload[:len(payload)/3], payload[len(payload)/3:])
				cancel()
				if impatient && err != nil {
					assert.ErrorIs(t, err, context.Canceled)
				} else if assert.NoError(t, err) {
					assert.Equal(t, n, resp.N)
					assert.True(t, bytes.Equal(payload, got))
				}
			}
		})
	}
	callers.Wait()
}

func TestOrderedHandlerSeesSendOrderAndFinishesConcurrently(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		const calls = 70
		next := 0
		HandleOrdered(f.server, custom, func(_ context.Context, req *note, payload []byte) (func(context.Context) (*note, error), error) {
			assert.Equal(t, next, req.N)
			assert.True(t, bytes.Equal(randomBytes(next, sizeFor(next)), payload))
			next++
			return func(ctx context.Context) (*note, error) { return req, f.hold(ctx, req.N) }, nil
		})
		pending := map[int]*Pending[note]{}
		for n := range calls {
			payload := randomBytes(n, sizeFor(n))
			var err error
			if n%5 == 0 {
				err = Notify(t.Context(), f.client, custom, &note{N: n}, payload)
			} else {
				pending[n], err = Start(t.Context(), f.client, custom, &note{N: n}, payload)
			}
			require.NoError(t, err)
			clear(payload)
		}
		synctest.Wait()
		assert.Len(t, f.held, calls)
		close(f.release)
		for n, p := range pending {
			resp, _, err := p.Wait(t.Context())
			require.NoError(t, err)
			assert.Equal(t, n, resp.N)
		}
	})
}

func TestNotifySurvivesAnImmediateClose(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		close(f.release)
		for n := range 100 {
			require.NoError(t, Notify(t.Context(), f.client, holdInOrder, &note{N: n}))
		}
		require.NoError(t, f.client.Close())
		synctest.Wait()
		assert.Len(t, f.held, 100)
	})
}

func TestHandlerErrorKeepsItsIdentityHoweverLong(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		HandleOrdered(f.server, custom, func(_ context.Context, req *note, _ []byte) (func(context.Context) (*note, error), error) {
			return nil, fmt.Errorf("topic %s: %w", strings.Repeat("x", req.N), errcode.ErrInvalidConfig)
		})
		assert.EqualError(t, f.wait(f.start(f.client, custom, 1, 0)), "topic x: invalid configuration")
		err := f.wait(f.start(f.client, custom, 9<<20, 0))
		assert.ErrorIs(t, err, errcode.ErrInvalidConfig)
		assert.False(t, errcode.Transient(err))
	})
}

func TestBadRequestFailsForGoodAndSparesOtherCalls(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		bystander := f.start(f.client, hold, 0, 0)
		err := f.wait(f.start(f.client, 99, 0, overWindow))
		assert.ErrorIs(t, err, ErrUnknownMethod)
		assert.False(t, errcode.Transient(err))

		_, _, err = Call(t.Context(), f.client, Method[string, note](echo), new("not a note"))
		assert.ErrorIs(t, err, wire.ErrMalformed)
		assert.NotErrorIs(t, err, errcode.ErrOutcomeUnknown)
		_, _, err = Call(t.Context(), f.client, Method[note, int](echo), &note{})
		assert.ErrorIs(t, err, wire.ErrMalformed)
		assert.ErrorIs(t, err, errcode.ErrOutcomeUnknown)

		close(f.release)
		assert.NoError(t, f.wait(bystander))
	})
}

func TestCancellingACallCancelsItsHandlerAlone(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		bystander, err := Start(f.within(time.Millisecond), f.client, hold, &note{N: 1})
		require.NoError(t, err)
		_, _, err = Call(f.within(time.Second), f.client, hold, &note{N: 2})
		assertOutcomeUnknown(t, err)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 2, <-f.cancelled)
		close(f.release)
		assert.NoError(t, f.wait(bystander))
	})
}

func TestEndedContextSendsNothing(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		require.NoError(t, f.echoError(f.client, 0))
		_, _, err := Call(f.within(0), f.client, hold, &note{})
		assertNotSent(t, err, context.DeadlineExceeded)
		synctest.Wait()
		assert.Empty(t, f.held)
	})
}

func TestGivingUpOnAPeerThatDoesNotReadIsPromptAndKeepsTheConnection(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		received := make(chan []byte, 2)
		Handle(f.server, custom, func(ctx context.Context, _ *note, payload []byte) (*note, [][]byte, error) {
			received <- payload
			<-ctx.Done()
			f.cancelled <- 0
			return nil, nil, ctx.Err()
		})
		blocker := f.start(f.client, holdInOrder, 0, 0)
		start, payload := time.Now(), randomBytes(1, overWindow)

		_, err := Start(f.within(time.Second), f.client, custom, &note{}, payload)
		assertOutcomeUnknown(t, err) // half written
		clear(payload)
		_, err = Start(f.within(time.Second), f.client, custom, &note{}, payload)
		assertNotSent(t, err, context.DeadlineExceeded)
		assertNotSent(t, Notify(f.within(time.Second), f.client, custom, &note{}), context.DeadlineExceeded)
		assert.Equal(t, 3*time.Second, time.Since(start))

		close(f.release)
		assert.NoError(t, f.wait(blocker))
		assert.True(t, bytes.Equal(randomBytes(1, overWindow), <-received))
		<-f.cancelled
		assert.NoError(t, f.echoError(f.client, 0))
		assert.Empty(t, received)
	})
}

func TestSmallFramesQueueOnlyUpToABound(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		f.start(f.client, holdInOrder, 0, 0)
		go func() { _ = f.echoError(f.client, overWindow) }()
		synctest.Wait()
		var queued []*Pending[note]
		for range maxQueuedBytes / 10_100 {
			queued = append(queued, f.start(f.client, echo, 0, 10_000))
		}
		_, err := Start(f.within(time.Second), f.client, echo, &note{}, make([]byte, smallFrameBytes-100))
		assertNotSent(t, err, context.DeadlineExceeded)
		close(f.release)
		for _, p := range queued {
			assert.NoError(t, f.wait(p))
		}
	})
}
