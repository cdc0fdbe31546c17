package replog_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
)

func TestCallbacksGetTheirConsumerWithoutACallOnIt(t *testing.T) {
	administer(t, func(t *testing.T, _ *replogtest.Cluster, client *replog.Client) {
		given := make(chan *replog.Consumer, 2)
		note := func(ctx context.Context, partitions []replog.TopicPartition) {
			c := replog.ConsumerFromContext(ctx)
			assert.Equal(t, partitions, c.Assignment())
			given <- c
		}
		consumer, err := client.NewConsumer(replog.ConsumerConfig{Group: "g", Topics: []string{"orders"}, OnAssigned: note, OnRevoked: note})
		require.NoError(t, err)
		require.Same(t, consumer, <-given)
		time.Sleep(time.Second)
		require.NoError(t, consumer.Close())
		require.Same(t, consumer, <-given)
		require.Nil(t, replog.ConsumerFromContext(t.Context()))
	})
}
