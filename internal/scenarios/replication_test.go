package scenarios_test

import (
	"bytes"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replogtest"
)

func TestAcknowledgedRecordsSurviveAFollowersRestartAndTheLeadersDeath(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{})
		want := send(t, c.Client(), "t", numbered("a", 5)...)
		c.Kill(nodes[1])
		c.Restart(nodes[1])
		c.PowerOff(nodes[0])
		want = append(want, send(t, c.Client(), "t", numbered("b", 5)...)...)
		require.Equal(t, want, readAll(t, c.Client(), "t"))
	})
}

func TestDelayedProposalCannotAddAReplicaThatWasWipedSince(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		// Of three partitions with two replicas each, one avoids the controller.
		createTopic(t, c, "t", replog.TopicConfig{Partitions: 3, ReplicationFactor: 2})
		controller := c.Controller()
		var partition int32
		for slices.Contains(describePartition(t, c, "t", partition).Replicas, controller) {
			partition++
		}
		nodes, dir := describePartition(t, c, "t", partition).Replicas, logDirOf(t, c, "t", partition)
		leader, follower := nodes[0], nodes[1]
		release := stallLog(t, c.Storage(follower), dir, log.OpSync)
		_, err := newProducer(t, c.Client(), replog.ProducerConfig{}).Send(t.Context(), replog.Message{Topic: "t", Partition: &partition})
		require.NoError(t, err)
		c.WaitISR("t", partition, leader)

		c.Cut(leader, controller)
		release()
		time.Sleep(100 * time.Millisecond)
		c.Kill(follower)
		c.Wipe(follower)
		release = stallLog(t, c.Storage(follower), dir, log.OpWrite)
		c.Restart(follower)
		c.Heal()
		time.Sleep(time.Second)
		require.Equal(t, []replog.NodeID{leader}, describePartition(t, c, "t", partition).ISR)

		release()
		c.WaitISR("t", partition, nodes...)
	})
}

// powerOffLosingUnsynced is a power loss in which no unsynced byte of the log happens to survive.
// The log must have been synced at the given size.
func powerOffLosingUnsynced(t *testing.T, c *replogtest.Cluster, id replog.NodeID, dir string, synced int64) {
	c.Kill(id)
	editSegment(t, c.Storage(id), dir, func(f log.File, _ int64) error { return f.Truncate(synced) })
}

// createLazyTopic makes a topic that syncs in the background, and waits until "synced" is on every disk.
func createLazyTopic(t *testing.T, c *replogtest.Cluster) (nodes []replog.NodeID, dir string, synced int64) {
	nodes = createTopic(t, c, "t", replog.TopicConfig{SyncInterval: time.Second})
	dir = logDirOf(t, c, "t", 0)
	send(t, c.Client(), "t", "synced")
	time.Sleep(20 * time.Second)
	editSegment(t, c.Storage(nodes[0]), dir, func(_ log.File, size int64) error {
		synced = size
		return nil
	})
	return nodes, dir, synced
}

func TestEligibleReplicaLeadsRatherThanTheLastInSyncOneThatLostItsTail(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes, dir, synced := createLazyTopic(t, c)
		send(t, c.Client(), "t", "tail")
		c.Stop(nodes[2])
		c.Stop(nodes[1])
		c.WaitISR("t", 0, nodes[0])
		powerOffLosingUnsynced(t, c, nodes[0], dir, synced)

		c.Restart(nodes[0])
		time.Sleep(time.Minute)
		require.Equal(t, replog.NoNode, describePartition(t, c, "t", 0).Leader)
		c.Restart(nodes[1])
		require.Equal(t, nodes[1], c.Leader("t", 0))
		require.Equal(t, []string{"synced", "tail"}, readAll(t, c.Client(), "t"))
	})
}

func TestPowerLossEverywhereLosesNoAcknowledgedRecord(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{})
		want := send(t, c.Client(), "t", numbered("a", 5)...)
		// The last node's log is the shortest, and it is no longer in sync.
		failLogWrites(c.Storage(nodes[2]), logDirOf(t, c, "t", 0))
		want = append(want, send(t, c.Client(), "t", numbered("b", 5)...)...)
		for _, id := range nodes {
			c.PowerOff(id)
		}
		for _, id := range slices.Backward(nodes) {
			c.Restart(id)
			time.Sleep(10 * time.Second)
		}
		require.Equal(t, want, readAll(t, c.Client(), "t"))
		requireServedBy(t, c, "t", nodes[2], want)
	})
}

// phraseWatch notes whether a node has logged a phrase.
type phraseWatch struct {
	phrase string
	seen   atomic.Bool
}

func (w *phraseWatch) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte(w.phrase)) {
		w.seen.Store(true)
	}
	return len(line), nil
}

func TestPowerLossEverywhereWithBackgroundSyncElectsTheLongestLogAndSaysSo(t *testing.T) {
	warning := &phraseWatch{phrase: "may have"}
	cfg := replogtest.Config{Configure: func(cfg *replog.Config) {
		cfg.Logger = slog.New(slog.NewTextHandler(warning, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}}
	onBothStores(t, cfg, func(t *testing.T, c *replogtest.Cluster) {
		nodes, dir, synced := createLazyTopic(t, c)
		send(t, c.Client(), "t", "tail")
		warning.seen.Store(false)
		for _, id := range nodes { // so that none outlives another
			c.Isolate(id)
		}
		powerOffLosingUnsynced(t, c, nodes[0], dir, synced)
		powerOffLosingUnsynced(t, c, nodes[1], dir, synced)
		c.Kill(nodes[2])
		c.Heal()

		for _, id := range nodes {
			c.Restart(id)
			time.Sleep(10 * time.Second)
		}
		require.Equal(t, nodes[2], c.Leader("t", 0))
		require.Equal(t, []string{"synced", "tail"}, readAll(t, c.Client(), "t"))
		require.True(t, warning.seen.Load())
	})
}

func TestLeaderCutFromItsFollowersTurnsReadOnly(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{})
		want := send(t, c.Client(), "t", "before")
		c.Cut(nodes[1], nodes[0])
		c.Cut(nodes[2], nodes[0])
		_, err := newProducer(t, c.Client(), replog.ProducerConfig{}).Send(within(t, 30*time.Second), message("t", "stranded"))
		require.ErrorIs(t, err, replog.ErrOutcomeUnknown)
		for _, acks := range []replog.Acks{replog.AcksAll, replog.AcksLeader} {
			_, err := newProducer(t, c.Client(), replog.ProducerConfig{Acks: acks}).Send(within(t, time.Second), message("t", "refused"))
			require.ErrorIs(t, err, replog.ErrNotEnoughReplicas)
			require.NotErrorIs(t, err, replog.ErrOutcomeUnknown)
		}
		require.Equal(t, want, readAll(t, c.Client(), "t"))

		c.Heal()
		send(t, c.Client(), "t", "after")
		require.Equal(t, []string{"before", "stranded", "after"}, readAll(t, c.Client(), "t"))
	})
}

// pollValues reads until it has n values or meets an error.
func pollValues(t *testing.T, consumer *replog.Consumer, n int) (values []string, last replog.Record, err error) {
	for len(values) < n {
		records, err := consumer.Poll(within(t, time.Minute))
		if err != nil {
			return values, last, err
		}
		values, last = append(values, valuesOf(records)...), records[len(records)-1]
	}
	return values, last, nil
}

func TestConsumerIsNotSentBackByALeaderWithAStaleHighWatermark(t *testing.T) {
	onCluster(t, replogtest.Config{Nodes: 4}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{})
		consumer, err := c.Client().NewConsumer(replog.ConsumerConfig{Topics: []string{"t"}})
		require.NoError(t, err)
		send(t, c.Client(), "t", numbered("a", 10)...)
		_, _, err = pollValues(t, consumer, 10)
		require.NoError(t, err)
		c.Cut(nodes[2], nodes[1])
		c.Kill(nodes[0])
		require.Equal(t, nodes[1], c.Leader("t", 0))

		_, err = consumer.Poll(within(t, time.Second))
		require.NotErrorIs(t, err, replog.ErrOffsetOutOfRange)
		require.Error(t, err)
		if end, err := c.Client().EndOffset(within(t, time.Second), replog.TopicPartition{Topic: "t"}); err == nil {
			require.EqualValues(t, 10, end.At)
		}

		c.Heal()
		want := send(t, c.Client(), "t", "next")
		got, _, err := pollValues(t, consumer, 1)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func TestReadersAreToldWhereAnUncleanElectionForkedTheLog(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{ReplicationFactor: 2, UncleanElection: new(true)})
		tp := replog.TopicPartition{Topic: "t"}
		consumer, err := c.Client().NewConsumer(replog.ConsumerConfig{Topics: []string{"t"}})
		require.NoError(t, err)
		shared := send(t, c.Client(), "t", numbered("shared", 8)...)
		c.Stop(nodes[1])
		send(t, c.Client(), "t", "lost0", "lost1")
		_, last, err := pollValues(t, consumer, 10)
		require.NoError(t, err)
		c.Stop(nodes[0])
		c.Restart(nodes[1])
		fresh := send(t, c.Client(), "t", numbered("new", 4)...)

		_, _, polled := pollValues(t, consumer, 1)
		_, resumed := c.Client().Fetch(t.Context(), tp, last.Next(), replog.FetchOptions{})
		for _, err := range []error{polled, resumed} {
			fork, _ := errors.AsType[*replog.ForkError](err)
			require.Equal(t, &replog.ForkError{Partition: tp, Reached: 10, Fork: 8}, fork, "%v", err)
		}
		got, _, err := pollValues(t, consumer, len(fresh))
		require.NoError(t, err)
		require.Equal(t, fresh, got)

		c.Restart(nodes[0])
		requireServedBy(t, c, "t", nodes[0], slices.Concat(shared, fresh))
	})
}

func TestConstantWritesToSlowDisksLeaveTheISRAlone(t *testing.T) {
	cfg := replogtest.Config{Configure: func(cfg *replog.Config) { cfg.ReplicaLagTime = 200 * time.Millisecond }}
	onCluster(t, cfg, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{})
		for _, id := range nodes {
			c.Storage(id).Intercept(func(op log.Op, _ string) error {
				if op == log.OpSync {
					time.Sleep(35 * time.Millisecond)
				}
				return nil
			})
		}
		before, _ := c.Node(nodes[0]).Broker().Metadata()
		p := newProducer(t, c.Client(), replog.ProducerConfig{Acks: replog.AcksLeader})
		for _, value := range numbered("a", 200) {
			_, err := p.Send(t.Context(), message("t", value))
			require.NoError(t, err)
			time.Sleep(10 * time.Millisecond)
		}
		after, _ := c.Node(nodes[0]).Broker().Metadata()
		require.Equal(t, before.Topic("t").Partitions, after.Topic("t").Partitions)
		time.Sleep(time.Second) // No sync may be asleep when the bubble ends.
	})
}

func TestWritesDoNotWaitForAFollowerThatShutsDown(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{})
		send(t, c.Client(), "t", "before")
		c.Stop(nodes[1])
		_, err := newProducer(t, c.Client(), replog.ProducerConfig{}).Send(within(t, 100*time.Millisecond), message("t", "after"))
		require.NoError(t, err)
		require.ElementsMatch(t, without(nodes, nodes[1]), describePartition(t, c, "t", 0).ISR)
	})
}
