package rpc

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func addFrameSeeds(f *testing.F) {
	var all []byte
	for kind := range failureFrame + 2 {
		for _, m := range []Method[note, note]{echo, hold, holdInOrder, 99} {
			frame := rawFrame(header{kind: kind, method: uint16(m), id: 1, controlBytes: 1, payloadBytes: 2}, 0x80, 1, 2)
			f.Add(frame)
			all = append(all, frame...)
		}
		f.Add(rawFrame(header{kind: kind, id: 1}))
		f.Add(rawFrame(header{kind: kind, method: uint16(echo), id: 1, payloadBytes: 60 << 20}))
	}
	f.Add(all)
	request := rawFrame(header{kind: requestFrame, method: uint16(hold), id: 1, controlBytes: 1}, 0x80)
	f.Add(slices.Concat(request, request, rawFrame(header{kind: cancelFrame, id: 1}), request[:7]))
	f.Add(slices.Repeat(rawFrame(header{kind: replyFrame, id: 1, controlBytes: 1}, 0x80), 2))
}

// Whatever one connection sends, the server gives back what it held for it and serves the next.
func FuzzServerFrames(f *testing.F) {
	addFrameSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		withServer(t, Options{MaxInFlightBytes: budgetBytes, MaxConnections: 1, MaxCalls: 4}, func(t *testing.T, f *fixture) {
			conn := f.rawConn()
			_, _ = conn.Write(data[:min(len(data), 100_000)])
			synctest.Wait()
			require.NoError(t, conn.Close())
			time.Sleep(idle)
			assert.NoError(t, f.echoError(f.client, budgetBytes))
		})
	})
}

// Whatever a server sends, a call ends.
func FuzzClientFrames(f *testing.F) {
	addFrameSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		withServer(t, Options{}, func(t *testing.T, f *fixture) {
			require.NoError(t, f.server.Close())
			l, err := f.Host("server").Listen(serverAddr)
			require.NoError(t, err)
			acceptor := Serve(l, Options{}, func(_ context.Context, s *Stream) {
				_, _ = s.reader.next()
				_, _ = s.conn.Write(data)
			})
			defer func() { _ = acceptor.Close() }()
			resp, _, err := Call(t.Context(), f.client, echo, &note{})
			assert.NotEqual(t, resp == nil, err == nil)
		})
	})
}
