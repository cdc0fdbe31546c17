package rpc

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

func newBenchClient(b *testing.B) *Client {
	s := NewServer(Options{})
	Handle(s, echo, echoHandler)
	HandleOrdered(s, custom, func(context.Context, *note, []byte) (func(context.Context) (*note, error), error) {
		return nil, nil
	})
	b.ReportAllocs()
	return newTCPClient(b, s)
}

func BenchmarkLoneCall(b *testing.B) {
	c, payload := newBenchClient(b), make([]byte, 100)
	for b.Loop() {
		_, _, err := Call(b.Context(), c, echo, &note{N: 1}, payload)
		require.NoError(b, err)
	}
}

func BenchmarkConcurrentCalls(b *testing.B) {
	c, payload := newBenchClient(b), make([]byte, 100)
	b.SetParallelism(32)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, _, err := Call(b.Context(), c, echo, &note{N: 1}, payload); err != nil {
				b.Error(err)
			}
		}
	})
}

func BenchmarkPipelinedMiBBatches(b *testing.B) {
	c, batch := newBenchClient(b), make([]byte, 1<<20)
	b.SetBytes(int64(len(batch)))
	var window [5]*Pending[note]
	for i := 0; b.Loop(); i = (i + 1) % len(window) {
		var err error
		if window[i] != nil {
			_, _, err = window[i].Wait(b.Context())
			require.NoError(b, err)
		}
		window[i], err = Start(b.Context(), c, custom, &note{}, batch)
		require.NoError(b, err)
	}
}
