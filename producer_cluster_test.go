package replog_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
)

func producerOnCluster(t *testing.T, topic replog.TopicConfig) (*replogtest.Cluster, *replog.Producer) {
	cluster := replogtest.NewCluster(t, replogtest.Config{})
	require.NoError(t, cluster.Client().CreateTopic(t.Context(), "orders", topic))
	producer, err := cluster.Client().NewProducer(replog.ProducerConfig{})
	require.NoError(t, err)
	return cluster, producer
}

func TestProducerKeepsOffsetsDenseAcrossKilledLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, producer := producerOnCluster(t, replog.TopicConfig{MaxBatchBytes: 1024})
		leader := cluster.Leader("orders", 0)
		var killed time.Time
		for i := range 2000 {
			if i == 1000 {
				cluster.Kill(leader)
				killed = time.Now()
			}
			m := replog.Message{Topic: "orders", Value: []byte(strconv.Itoa(i))}
			require.NoError(t, producer.SendAsync(t.Context(), m, func(position replog.Position, err error) {
				assert.NoError(t, err)
				assert.EqualValues(t, i, position.Offset)
			}))
			if i%300 == 0 {
				require.NoError(t, producer.Flush(t.Context()))
			}
		}
		require.NoError(t, producer.Flush(t.Context()))
		require.Less(t, time.Since(killed), 300*time.Millisecond)
	})
}

func TestProducerDeadlineOnReadOnlyPartitionMeansNotWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, producer := producerOnCluster(t, replog.TopicConfig{MinInSyncReplicas: 3})
		follower := cluster.Leader("orders", 0)%3 + 1
		cluster.Stop(follower)
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		_, err := producer.Send(ctx, replog.Message{Topic: "orders"})
		require.ErrorIs(t, err, replog.ErrNotEnoughReplicas)
		require.NotErrorIs(t, err, replog.ErrOutcomeUnknown)

		cluster.Restart(follower)
		position, err := producer.Send(t.Context(), replog.Message{Topic: "orders"})
		require.NoError(t, err)
		require.Zero(t, position.Offset)
	})
}
