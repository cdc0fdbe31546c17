package produce

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/replica"
)

func TestRoundRobinSkipsPartitionsWithoutLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 4)
		c.elect(2, replica.NoNode)
		p, counts := c.producer(), map[int32]int{}
		for range 30 {
			counts[send(t, p, message("a")).Partition]++
		}
		require.Equal(t, map[int32]int{0: 10, 1: 10, 3: 10}, counts)
	})
}

func TestBadPartitionOrTopicIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newCluster(t, 2).producer(func(cfg *Config) {
			cfg.Partitioner = func(_ Message, partitions int) int32 { return int32(partitions) }
		})
		for _, m := range []Message{messageTo(2, "a"), messageTo(-1, "a"), message("a")} {
			_, err := p.Send(t.Context(), m)
			requireNotWritten(t, err, replica.ErrUnknownTopic)
			require.ErrorContains(t, err, "has partitions 0 to 1")
		}
		requireNotWritten(t, p.SendAsync(t.Context(), Message{Topic: "other"}, nil), replica.ErrUnknownTopic)
	})
}

func TestPartitionOfGrownTopicIsFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		p := c.producer()
		send(t, p, message("a"))
		c.alter(func(topic *replica.Topic) { topic.Partitions = append(topic.Partitions, topic.Partitions[0]) })
		require.EqualValues(t, 1, send(t, p, messageTo(1, "b")).Partition)
	})
}

func TestSendWithStaleCacheReachesRecreatedTopic(t *testing.T) {
	for _, partitions := range []int{1, 2, 3} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t, 2)
			c.elect(0, 7)
			p := c.producer(func(cfg *Config) {
				cfg.Partitioner = func(_ Message, partitions int) int32 { return int32(partitions - 1) }
			})
			send(t, p, message("old"))
			c.create(partitions)
			require.Zero(t, send(t, p, message("new")).Offset)
			require.Equal(t, []string{"new"}, c.keys(int32(partitions-1)))
			send(t, p, messageTo(0, "at a lower leader epoch"))
		})
	}
}

func TestBatchInDoubtStaysOutOfRecreatedTopic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		c.script(c.serve(never), c.serve(0))
		p := c.producer()
		inDoubt := sendAsync(t, p, message("in doubt"))
		synctest.Wait()
		c.create(1)
		later := sendAsync(t, p, message("later"))
		require.ErrorIs(t, inDoubt.wait(), replica.ErrOutcomeUnknown)
		require.ErrorIs(t, inDoubt.err, replica.ErrUnknownTopic)
		require.NoError(t, later.wait())
		require.Equal(t, []string{"later"}, c.keys(0))
	})
}

func TestDeletedTopicFailsSendsAndIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		p := c.producer()
		send(t, p, message("a"))
		c.remove()
		requireNotWritten(t, sendAsync(t, p, message("b")).wait(), replica.ErrUnknownTopic)
		synctest.Wait()
		require.Empty(t, p.topics)
		c.create(1)
		require.Zero(t, send(t, p, message("c")).Offset)
	})
}

// unreachable is a router that gets no metadata.
type unreachable struct{ Router }

func (unreachable) Topic(ctx context.Context, _ string, _ bool) (*replica.Topic, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestWaitForMetadataEndsAtDeliveryTimeoutOrClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		p := New(unreachable{c}, c.codec, Config{DeliveryTimeout: time.Second})
		requireNotWritten(t, p.SendAsync(t.Context(), message("a"), nil), context.DeadlineExceeded)
		r, start := goSend(p, message("a"), never), time.Now()
		synctest.Wait()
		require.NoError(t, p.Close())
		requireNotWritten(t, r.wait(), replica.ErrClosed)
		require.Zero(t, time.Since(start))
	})
}
