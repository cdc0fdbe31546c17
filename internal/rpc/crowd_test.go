package rpc

import (
	"context"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/errcode"
)

// withLargeReplies has custom answer with more than a connection buffers, and room for four such replies.
func withLargeReplies(t *testing.T, test func(*testing.T, *fixture)) {
	large := make([]byte, overWindow)
	withServer(t, Options{MaxInFlightBytes: connectionShares * (overWindow + 1000)}, func(t *testing.T, f *fixture) {
		Handle(f.server, custom, func(context.Context, *note, []byte) (*note, [][]byte, error) { return nil, [][]byte{large}, nil })
		test(t, f)
	})
}

func (f *fixture) askForLargeReply() net.Conn {
	conn := f.rawConn()
	_, err := conn.Write(rawFrame(header{kind: requestFrame, method: uint16(custom), id: 1, controlBytes: 1}, 0x80))
	require.NoError(f.t, err)
	synctest.Wait()
	return conn
}

func TestPeersThatStopReadingShareOneBudgetAndGiveWayToThoseThatRead(t *testing.T) {
	withLargeReplies(t, func(t *testing.T, f *fixture) {
		for range connectionShares {
			f.askForLargeReply()
		}
		_, _, err := Call(t.Context(), f.client, custom, &note{})
		assert.ErrorContains(t, err, "MaxInFlightBytes")
		assert.True(t, errcode.Transient(err))
		assert.NoError(t, f.echoError(f.client, 100))

		time.Sleep(crowdedStallTimeout)
		_, _, err = Call(t.Context(), f.client, custom, &note{})
		assert.NoError(t, err)
		synctest.Wait()
		assert.Zero(t, f.server.replies.total)
		assert.Empty(t, f.server.replies.streams)
	})
}

func TestSlowReadersKeepTheirRepliesInACrowd(t *testing.T) {
	withLargeReplies(t, func(t *testing.T, f *fixture) {
		var readers []net.Conn
		for range connectionShares {
			readers = append(readers, f.askForLargeReply())
		}
		const steps = 4
		for range steps {
			time.Sleep(crowdedStallTimeout / 2)
			for _, conn := range readers {
				_, err := io.CopyN(io.Discard, conn, writeStepBytes)
				require.NoError(t, err)
			}
			_, _, err := Call(t.Context(), f.client, custom, &note{})
			require.ErrorContains(t, err, "MaxInFlightBytes")
		}
		for _, conn := range readers {
			_, err := io.CopyN(io.Discard, conn, overWindow-steps*writeStepBytes)
			assert.NoError(t, err)
		}
	})
}

func TestCallsOfAllConnectionsAreBoundedAndEachKeepsAFew(t *testing.T) {
	const maxCalls, connections = 50, 10
	withServer(t, Options{MaxCalls: maxCalls}, func(t *testing.T, f *fixture) {
		for range connections {
			c := f.newClient(Options{})
			for range maxCalls {
				f.start(c, hold, 0, 0)
			}
		}
		assert.Len(t, f.held, connections*ownCalls+connectionShares*maxCalls)
		assert.NoError(t, f.echoError(f.client, 0))
		close(f.release)
		synctest.Wait()
		assert.Len(t, f.held, connections*maxCalls)
		assert.Empty(t, f.server.sharedSlots)
	})
}

func TestConnectionThatEndsInsideARequestGivesBackItsSharedSlots(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		conn := f.rawConn()
		for id := range uint64(ownCalls + 1) {
			_, err := conn.Write(rawFrame(header{kind: requestFrame, method: uint16(hold), id: id, controlBytes: 1}, 0x80))
			require.NoError(t, err)
		}
		_, err := conn.Write(rawFrame(header{kind: requestFrame, method: uint16(hold), controlBytes: 1}))
		require.NoError(t, err)
		synctest.Wait()
		require.Len(t, f.server.sharedSlots, 2)
		require.NoError(t, conn.Close())
		synctest.Wait()
		assert.Empty(t, f.server.sharedSlots)
	})
}

// slowReply is encoded only once the fixture is released.
type slowReply struct{ f *fixture }

func (r *slowReply) MarshalBinary() ([]byte, error) {
	return []byte{0}, r.f.hold(context.Background(), 0)
}
func (r *slowReply) UnmarshalBinary([]byte) error { return nil }

func TestRepliesAreEncodedAFewAtATimeAndOneForEachConnection(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		defer close(f.release)
		Handle(f.server, Method[note, slowReply](custom), func(context.Context, *note, []byte) (*slowReply, [][]byte, error) {
			return &slowReply{f}, nil, nil
		})
		for range 10 {
			f.start(f.client, custom, 0, 0)
		}
		assert.Len(t, f.held, 1)
		for range cap(f.server.encoders) {
			f.start(f.newClient(Options{}), custom, 0, 0)
		}
		assert.Len(t, f.held, cap(f.server.encoders))
	})
}
