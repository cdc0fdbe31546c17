package produce

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/replica"
)

// sink is a cluster whose nodes acknowledge everything after a delay, and keep nothing.
type sink struct {
	protocol.Node
	ack     protocol.Ack
	batches atomic.Int64
}

func (s *sink) Append(context.Context, replica.AppendRequest) (protocol.Ack, error) {
	s.batches.Add(1)
	return s.ack, nil
}

type sinkRouter struct {
	*cluster
	sink *sink
}

func (r sinkRouter) Node(replica.NodeID) (protocol.Node, error) { return r.sink, nil }

func producerToSink(t testing.TB, partitions int, delay time.Duration) (*Producer, *sink) {
	c, s := newCluster(t, partitions), &sink{ack: answer(delay, 0, nil)}
	p := New(sinkRouter{c, s}, c.codec, c.producer().cfg)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p, s
}

func sendMany(t testing.TB, p *Producer, records int) {
	m, done := Message{Topic: topicName, Value: make([]byte, 100)}, callbackFunc(func(Position, error) {})
	ctx := t.Context()
	for range records {
		if err := p.SendAsync(ctx, m, done); err != nil {
			t.Fatal(err)
		}
	}
	require.NoError(t, p.Flush(ctx))
}

func TestSendAsyncAllocatesByTheBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const records = 20_000
		p, _ := producerToSink(t, 4, time.Millisecond)
		require.Less(t, testing.AllocsPerRun(1, func() { sendMany(t, p, records) })/records, 0.1)
	})
}

func BenchmarkSendAsync(b *testing.B) {
	for _, partitions := range []int{1, 64} {
		b.Run(fmt.Sprint("partitions=", partitions), func(b *testing.B) {
			p, s := producerToSink(b, partitions, time.Millisecond)
			b.ReportAllocs()
			sendMany(b, p, b.N)
			b.ReportMetric(float64(b.N)/float64(s.batches.Load()), "records/batch")
		})
	}
}

func BenchmarkSend(b *testing.B) {
	for senders, delay := range map[int]time.Duration{1: 0, 64: time.Millisecond} {
		b.Run(fmt.Sprint("senders=", senders), func(b *testing.B) {
			p, s := producerToSink(b, 1, delay)
			m := Message{Topic: topicName, Value: make([]byte, 100)}
			b.ReportAllocs()
			var wg sync.WaitGroup
			var sent atomic.Int64
			for range senders {
				wg.Go(func() {
					for sent.Add(1) <= int64(b.N) {
						if _, err := p.Send(b.Context(), m); err != nil {
							b.Error(err)
						}
					}
				})
			}
			wg.Wait()
			b.ReportMetric(float64(b.N)/float64(s.batches.Load()), "records/batch")
		})
	}
}
