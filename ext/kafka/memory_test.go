package kafka_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/ext/kafka"
	"github.com/replog/replog/log"
	"github.com/replog/replog/transport"
)

func TestStalledSenderIsDroppedAndHoldsUpOnlyLargeRequests(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		s, start := f.tight(), time.Now()
		stalled, c := s.dial(), s.dial()
		stalled.write(declaring(1<<20, produce("orders", 0, nil)))
		assert.Equal(t, []string{"frames"}, s.inUse())
		c.must(produce("orders", 0, batchOf("small")))
		assert.Less(t, time.Since(start), time.Second)

		pass(20 * time.Second)
		stalled.write([]byte("a trickle is no progress"))
		c.must(produce("orders", 0, batchOf(strings.Repeat("large", 10<<10))))
		assert.Equal(t, 30*time.Second, time.Since(start).Round(time.Second))
		assert.True(t, stalled.endsWithin(time.Second))
		assert.Empty(t, s.inUse())
	})
}

func TestStalledReaderIsDroppedAndHoldsUpOnlyLargeReplies(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		s, start := f.tight(), time.Now()
		stalled, c := s.dial(), s.dial()
		c.must(produce("orders", 0, batchOf(strings.Repeat("x", 400<<10))))
		for range 10 {
			stalled.send(fetch("orders", 0, 0))
		}
		assert.Equal(t, []string{"replies"}, s.inUse())
		c.must(metadata("orders"))
		c.must(fetch("orders", 0, 1))
		assert.Less(t, time.Since(start), time.Second)

		assert.Equal(t, []int64{0}, bases(t, c.fetched(fetch("orders", 0, 0)).RecordBatches))
		assert.Equal(t, 30*time.Second, time.Since(start).Round(time.Second))
		assert.Empty(t, s.inUse())
		_, err := io.Copy(io.Discard, stalled)
		assert.NoError(t, err, "it ends after what was on its way")
	})
}

func TestUnreadEchoOfARequestStaysInABudget(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		s := f.tight()
		stalled := s.dial()
		for range 3 { // more than the network holds
			stalled.send(metadata(strings.Repeat("x", 1400<<10)))
		}
		assert.Equal(t, []string{"requests"}, s.inUse())
	})
}

func TestFloodLargerThanTheBudgetsIsServedInTurn(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		s := f.tight()
		f.Delay(2, 5*time.Millisecond)
		wide := produce("orders", 0, batchOf(strings.Repeat("x", 20<<10)))
		wide.Topics = append(wide.Topics, kmsg.ProduceRequestTopic{Topic: "missing", Partitions: make([]kmsg.ProduceRequestTopicPartition, 100)})
		var answers []func() kmsg.Response
		for range tightConnections {
			c := s.dial()
			for _, req := range []kmsg.Request{wide, wide, wide, with(fetch("orders", 0, 0), func(r *kmsg.FetchRequest) { r.MaxBytes = 1 }), &kmsg.ListPartitionReassignmentsRequest{}} {
				answers = append(answers, c.send(req))
			}
		}
		synctest.Wait()
		assert.True(t, s.dial().endsWithin(time.Millisecond), "one connection too many")
		for i, answer := range answers {
			assert.Equal(t, []string{unknown, unknown, unknown, "OK", "OK"}[i%5], outcome(answer()))
		}
		assert.EqualValues(t, 3*tightConnections, f.dial(1).offset("orders", -1).Offset)
		assert.Empty(t, s.inUse())
	})
}

func TestDecompressionBombIsRefused(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		bomb := binary.AppendUvarint(nil, 1<<30) // how a snappy block states its size
		c := f.tight().dial()
		c.expect("MESSAGE_TOO_LARGE", produce("orders", 0, edited(t, batchOf("a"), func(b *kmsg.RecordBatch) { b.Attributes, b.Records = int16(log.Snappy), bomb })))
		assert.Zero(t, c.produced(produce("orders", 0, batchOf("a"))).BaseOffset)
	})
}

func TestWaitsEndWithTheirClientOrWithClose(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		var group string
		for i := 0; group == "" || f.Coordinator(group) != 1; i++ {
			group = fmt.Sprint("g", i)
		}
		f.coordinator(group).found(group)
		s := f.tight()
		large := make([]byte, 20<<10)
		join := with(member{group: group}.join(), func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Metadata = large })
		read := with(waiting(fetch("orders", 0, 0), 1), func(r *kmsg.FetchRequest) { r.Rack = string(large) })
		for _, req := range []kmsg.Request{join, read} {
			c := s.dial()
			c.at(map[bool]int16{true: 3, false: 12}[req == join]).send(req)
			assert.Equal(t, []string{"frames", "requests"}, s.inUse(), "a wait holds no room for its reply")
			require.NoError(t, c.Close())
			assert.Empty(t, s.inUse())
		}

		f.Cut(2, 1)
		clients := []*client{s.dial(), s.dial(), s.dial(), s.dial(), s.dial(), s.dial()}
		clients[0].at(3).send(join)
		clients[1].send(read)
		for range 50 {
			clients[2].send(produce("orders", 0, batchOf("a")))
		}
		synctest.Wait()
		clients[3].write(declaring(1<<20, produce("orders", 0, nil)))
		clients[4].write(declaring(1<<20, produce("orders", 0, nil)))
		require.NotEmpty(t, s.inUse())
		start := time.Now()
		require.NoError(t, s.Close())
		assert.Zero(t, time.Since(start))
		for _, c := range clients {
			_, err := io.Copy(io.Discard, c)
			assert.NoError(t, err)
		}
	})
}

func TestIdleConnectionIsClosed(t *testing.T) {
	setup{nodes: 1, node: func(cfg *replog.Config) { cfg.SessionTimeout, cfg.ReplicaLagTime = time.Minute, time.Minute }}.run(t, func(t *testing.T, f *fixture) {
		c := f.dial(1)
		c.must(metadata())
		assert.False(t, c.endsWithin(9*time.Minute))
		assert.True(t, c.endsWithin(12*time.Minute))
	})
}

// lingering is a transport whose accepted connections take a second to close.
type (
	lingering         struct{ transport.Transport }
	lingeringListener struct{ net.Listener }
	lingeringConn     struct{ net.Conn }
)

func (l lingering) Listen(addr string) (net.Listener, error) {
	listener, err := l.Transport.Listen(addr)
	return lingeringListener{listener}, err
}

func (l lingeringListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return lingeringConn{conn}, err
}

func (c lingeringConn) Close() error {
	time.Sleep(time.Second)
	return c.Conn.Close()
}

func TestCallThatCloseCutsShortSendsNoHalfAnswer(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		s := f.tight(func(cfg *kafka.Config) { cfg.Transport = lingering{cfg.Transport} })
		stalled, c := s.dial(), s.dial()
		c.must(produce("orders", 0, batchOf(strings.Repeat("x", 400<<10))))
		for range 10 {
			stalled.send(fetch("orders", 0, 0))
		}
		synctest.Wait()
		c.send(with(createTopic("t", 1, 1), func(r *kmsg.CreateTopicsRequest) { r.Topics = slices.Repeat(r.Topics, 10) }))
		synctest.Wait()
		require.NoError(t, s.Close())
		assert.True(t, c.endsWithin(time.Second))
	})
}
