package rpc

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/errcode"
)

func TestOversizedMessageIsRefusedByNameAndSparesOtherCalls(t *testing.T) {
	withServer(t, Options{MaxControlBytes: 100, MaxPayloadBytes: 1000, MaxCalls: 2}, func(t *testing.T, f *fixture) {
		c := f.newClient(Options{MaxPayloadBytes: 500})
		bystander := f.start(c, hold, 0, 1000)

		err := f.echoError(c, 1001)
		assert.ErrorIs(t, err, ErrTooLarge)
		assert.ErrorContains(t, err, "MaxPayloadBytes is 1000")
		assert.False(t, errcode.Transient(err))
		assert.NotErrorIs(t, err, errcode.ErrOutcomeUnknown)
		assert.ErrorContains(t, Notify(t.Context(), c, echo, &note{Text: strings.Repeat("x", 100)}), "MaxControlBytes is 100")

		err = f.echoError(c, 501)
		assert.ErrorIs(t, err, ErrTooLarge)
		assert.ErrorIs(t, err, errcode.ErrOutcomeUnknown, "the handler ran")

		close(f.release)
		assert.NoError(t, f.wait(bystander))
	})
}

func TestDefaultsTakeTheLargestBatchAndOptionsALargeControlPart(t *testing.T) {
	large := &note{Text: strings.Repeat("x", 9<<20)}
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		close(f.release)
		assert.NoError(t, f.wait(f.start(f.client, holdInOrder, 0, 64<<20)))
		assert.ErrorIs(t, Notify(t.Context(), f.client, hold, large), ErrTooLarge)
	})
	withServer(t, Options{MaxControlBytes: LargeControlBytes}, func(t *testing.T, f *fixture) {
		require.NoError(t, Notify(t.Context(), f.client, hold, large))
		<-f.held
	})
}

func TestFrameThatBreaksTheRulesEndsItsConnectionAtOnce(t *testing.T) {
	for _, h := range []header{
		{kind: requestFrame, method: uint16(echo), controlBytes: 9 << 20},
		{kind: requestFrame, method: uint16(echo), payloadBytes: 1 << 30},
		{kind: pingFrame, payloadBytes: 1},
		{kind: replyFrame},
		{kind: 200},
	} {
		withServer(t, Options{}, func(t *testing.T, f *fixture) {
			conn, start := f.rawConn(), time.Now()
			_, err := conn.Write(rawFrame(h))
			require.NoError(t, err)
			_, err = conn.Read(make([]byte, 1))
			assert.ErrorIs(t, err, io.EOF, "%+v", h)
			assert.Zero(t, time.Since(start))
		})
	}
}

func TestConnectionsOverTheLimitAreRefusedByName(t *testing.T) {
	withServer(t, Options{MaxConnections: 1}, func(t *testing.T, f *fixture) {
		require.NoError(t, f.echoError(f.client, 0))
		second := f.newClient(Options{})
		err := f.echoError(second, 0)
		assert.ErrorContains(t, err, "MaxConnections of 1")
		assert.True(t, errcode.Retriable(err))

		require.NoError(t, f.client.Close())
		synctest.Wait()
		assert.NoError(t, f.echoError(second, 0))
	})
}

func TestOneConnectionCarriesThousandsOfCalls(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		for n := range 5000 {
			_, err := Start(t.Context(), f.client, hold, &note{N: n})
			require.NoError(t, err)
		}
		synctest.Wait()
		assert.Len(t, f.held, 5000)
	})
}

func TestCallsOverTheLimitWaitAndCancellationMakesRoom(t *testing.T) {
	withServer(t, Options{MaxCalls: 2}, func(t *testing.T, f *fixture) {
		first := f.start(f.client, hold, 1, 0)
		f.start(f.client, hold, 2, 0)
		_, err := Start(f.within(time.Minute), f.client, hold, &note{})
		assertNotSent(t, err, context.DeadlineExceeded)

		go func() { _, _, _ = first.Wait(f.within(time.Minute)) }()
		assert.NoError(t, f.echoError(f.client, 0))
		assert.Equal(t, 1, <-f.cancelled)
	})
}

func TestServerHoldsBackAClientThatExceedsTheCallLimit(t *testing.T) {
	withServer(t, Options{MaxCalls: 2}, func(t *testing.T, f *fixture) {
		for n := range 5 {
			require.NoError(t, Notify(t.Context(), f.client, hold, &note{N: n}))
		}
		time.Sleep(10 * stall)
		assert.Len(t, f.held, 2)
		close(f.release)
		synctest.Wait()
		assert.Len(t, f.held, 5)
		assert.Empty(t, f.cancelled)
	})
}

const budgetBytes = 400_000

func TestOneConnectionGetsOnlyItsShareOfTheByteBudget(t *testing.T) {
	withServer(t, Options{MaxInFlightBytes: budgetBytes}, func(t *testing.T, f *fixture) {
		var last *Pending[note]
		for n := range 10 {
			last = f.start(f.client, hold, n, budgetBytes/10)
		}
		assert.Len(t, f.held, 2)
		start := time.Now()
		assert.NoError(t, f.echoError(f.newClient(Options{}), budgetBytes/2))
		close(f.release)
		assert.NoError(t, f.wait(last))
		assert.Zero(t, time.Since(start))
	})
}

func TestRequestThatFindsNoRoomIsRefusedWhileSmallOnesPass(t *testing.T) {
	withServer(t, Options{MaxInFlightBytes: budgetBytes}, func(t *testing.T, f *fixture) {
		f.start(f.newClient(Options{}), hold, 0, 2*budgetBytes)
		require.Len(t, f.held, 1, "a request larger than the budget runs alone")
		start := time.Now()
		assert.NoError(t, f.echoError(f.client, 100))
		err := f.echoError(f.client, 10_000)
		assert.ErrorContains(t, err, "MaxInFlightBytes")
		assert.True(t, errcode.Retriable(err))
		assert.Equal(t, stall, time.Since(start))

		close(f.release)
		assert.NoError(t, f.echoError(f.client, budgetBytes))
	})
}

func TestPeerThatTricklesARequestLosesItsHoldOnTheBudget(t *testing.T) {
	for _, m := range []Method[note, note]{hold, holdInOrder} {
		withServer(t, Options{MaxInFlightBytes: budgetBytes}, func(t *testing.T, f *fixture) {
			conn, start := f.rawConn(), time.Now()
			_, err := conn.Write(rawFrame(header{kind: requestFrame, method: uint16(m), payloadBytes: budgetBytes}))
			require.NoError(t, err)
			done := make(chan error)
			time.AfterFunc(time.Second, func() { done <- f.echoError(f.client, 10_000) })
			go keepWriting(conn, []byte{0})
			assert.NoError(t, <-done)
			assert.Equal(t, stall, time.Since(start))
			time.Sleep(2 * time.Second)
		})
	}
}

func TestPeerThatPingsButDoesNotReadIsDropped(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		conn, start := f.rawConn(), time.Now()
		request := header{kind: requestFrame, method: uint16(echo), controlBytes: 1, payloadBytes: overWindow}
		_, err := conn.Write(append(rawFrame(request, 0x80), make([]byte, overWindow)...))
		require.NoError(t, err)
		keepWriting(conn, rawFrame(header{kind: pingFrame}))
		assert.InDelta(t, transferTime(stall, overWindow), time.Since(start), float64(time.Second))
	})
}

func TestRepliesThatCannotLeaveAreBounded(t *testing.T) {
	withServer(t, Options{MaxInFlightBytes: connectionShares * (2*overWindow + 1000)}, func(t *testing.T, f *fixture) {
		Handle(f.server, custom, func(context.Context, *note, []byte) (*note, [][]byte, error) {
			return nil, [][]byte{make([]byte, overWindow)}, nil
		})
		f.Mute("client", "server")
		first, second, third := f.start(f.client, custom, 0, 0), f.start(f.client, custom, 0, 0), f.start(f.client, custom, 0, 0)
		f.Heal()
		assert.NoError(t, f.wait(first))
		assert.NoError(t, f.wait(second))
		assertOutcomeUnknown(t, f.wait(third))
		assert.NoError(t, f.wait(f.start(f.client, custom, 0, 0)))
	})
}
