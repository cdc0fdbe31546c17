package kafkaclients_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog/replogtest"
)

func loneNode(t *testing.T, c client) *fixture {
	f := newFixture(t, c, replogtest.Config{Nodes: 1})
	f.createTopic()
	return f
}

func TestATransactionalProducerGetsAFinalError(t *testing.T) {
	t.Parallel()
	t.Run("franz-go", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			c := loneNode(t, franzGo).franz(kgo.TransactionalID("tx"))
			began := time.Now()
			assert.ErrorIs(t, c.BeginTransaction(), kerr.TransactionalIDAuthorizationFailed)
			assert.Less(t, time.Since(began), time.Second)
		})
	})
	t.Run("sarama", func(t *testing.T) {
		s := loneNode(t, saramaClient).settings
		cfg := saramaProducerConfig(s)
		cfg.Producer.Transaction.ID = "tx"
		cfg.Producer.Transaction.Retry.Backoff = 0 // It asks 50 times, whatever the refusal.
		// A NewSyncProducer that fails leaves its own client running.
		c := try(sarama.NewClient(s.Addrs(), cfg)).must(t)
		defer func() { assert.NoError(t, c.Close()) }()
		_, err := sarama.NewSyncProducerFromClient(c)
		assert.ErrorIs(t, err, sarama.ErrTransactionalIDAuthorizationFailed)
	})
	t.Run("kcat", func(t *testing.T) {
		requireKcat(t)
		f := loneNode(t, kcat)
		_, err := output(kcatCommand(f.ctx, f.settings, "transactional.id=tx", "-P", "-t", topic), "x\n")
		assert.ErrorContains(t, err, "transactions are not supported")
		assert.NoError(t, f.ctx.Err())
		assert.Empty(t, f.allStored())
	})
}

func TestFranzGoFallsBackFromTheNewerGroupProtocol(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := loneNode(t, franzGo)
		f.produce()
		c := f.franz(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.ServerSideBalancer())
		require.NoError(t, c.PollFetches(f.ctx).Err())
		f.awaitMembers(1)

		began := time.Now()
		_, err := (&kmsg.ConsumerGroupHeartbeatRequest{Group: group}).RequestWith(f.ctx, c)
		assert.ErrorContains(t, err, "broker is too old")
		assert.Less(t, time.Since(began), time.Second)
	})
}

func TestFranzGoGetsAFinalErrorForAShareGroup(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := loneNode(t, franzGo)
		began := time.Now()
		err := f.franz(kgo.ShareGroup(group), kgo.ConsumeTopics(topic)).PollFetches(f.ctx).Err()
		assert.ErrorContains(t, err, "broker is too old")
		assert.Less(t, time.Since(began), time.Second)
	})
}
