package scenarios_test

import (
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/fsio"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replogtest"
)

// recordsOnDisk returns what a node's segments hold, also below the log's start.
func recordsOnDisk(t *testing.T, c *replogtest.Cluster, id replog.NodeID, dir string) (records []log.Record) {
	t.Helper()
	synctest.Wait()
	names, err := c.Storage(id).List(dir)
	require.NoError(t, err)
	codec := log.NewCodec()
	for _, name := range names {
		if !strings.HasSuffix(name, ".log") {
			continue
		}
		data, err := fsio.ReadFile(c.Storage(id), filepath.Join(dir, name))
		require.NoError(t, err)
		for len(data) > 0 {
			var b log.Batch
			b, data, err = log.NextBatch(data)
			require.NoError(t, err)
			for r, err := range codec.Records(b) {
				require.NoError(t, err)
				records = append(records, r)
			}
		}
	}
	return records
}

// retained returns all that partition 0 holds, whatever its start and its holes.
func retained(t *testing.T, client *replog.Client, topic string) (records []replog.Record) {
	t.Helper()
	tp := replog.TopicPartition{Topic: topic}
	next, err := client.StartOffset(t.Context(), tp)
	require.NoError(t, err)
	end, err := client.EndOffset(t.Context(), tp)
	require.NoError(t, err)
	for next.At < end.At {
		result, err := client.Fetch(t.Context(), tp, next, replog.FetchOptions{MaxWait: time.Minute, MaxBytes: 2000})
		require.NoError(t, err)
		require.Greater(t, result.Next.At, next.At)
		records, next = append(records, result.Records...), result.Next
	}
	return records
}

func TestAQuietTopicExpiresByTheBrokersClockAndKeepsItsNextOffset(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{Retention: 10 * time.Minute})
		p := newProducer(t, c.Client(), replog.ProducerConfig{})
		for _, years := range []int{100, -10} {
			m := message("t", "dated")
			m.Time = time.Now().AddDate(years, 0, 0)
			_, err := p.Send(t.Context(), m)
			require.NoError(t, err)
		}
		time.Sleep(9 * time.Minute)
		require.Len(t, retained(t, c.Client(), "t"), 2)
		time.Sleep(time.Minute + time.Second)
		require.Empty(t, retained(t, c.Client(), "t"))

		dir := logDirOf(t, c, "t", 0)
		for _, id := range nodes {
			require.Empty(t, recordsOnDisk(t, c, id, dir))
			c.PowerOff(id)
		}
		for _, id := range nodes {
			c.Restart(id)
		}
		at, err := p.Send(t.Context(), message("t", "after"))
		require.NoError(t, err)
		require.EqualValues(t, 2, at.Offset)
	})
}

func TestABusyTopicOutlivesItsRetentionByAQuarterAtMost(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "t", replog.TopicConfig{Retention: time.Minute})
		for i := range 200 {
			send(t, c.Client(), "t", "v")
			time.Sleep(time.Second)
			if i > 60 && i%7 == 0 {
				require.InDelta(t, 68, len(retained(t, c.Client(), "t")), 8)
			}
		}
	})
}

func TestRetentionBySizeCanBeSetAndLiftedOnALiveTopic(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{})
		require.NoError(t, c.Client().AlterTopic(t.Context(), "t", replog.TopicConfig{RetentionBytes: 20_000}))
		kilobytes := numbered(strings.Repeat("x", 930), 60)
		send(t, c.Client(), "t", kilobytes...)
		time.Sleep(5 * time.Second)
		left := valuesOf(retained(t, c.Client(), "t"))
		require.InDelta(t, 22.5, len(left), 2.5)
		require.Equal(t, kilobytes[60-len(left):], left)
		for _, id := range nodes {
			require.Len(t, recordsOnDisk(t, c, id, logDirOf(t, c, "t", 0)), len(left))
		}

		require.NoError(t, c.Client().AlterTopic(t.Context(), "t", replog.TopicConfig{RetentionBytes: replog.Unlimited}))
		send(t, c.Client(), "t", kilobytes...)
		time.Sleep(time.Minute)
		require.Len(t, retained(t, c.Client(), "t"), len(left)+60)
	})
}

func TestAFollowerBehindTheStartRestartsThereAndAnIdleProducerCarriesOn(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{Retention: time.Minute})
		idle := newProducer(t, c.Client(), replog.ProducerConfig{})
		_, err := idle.Send(t.Context(), message("t", "first"))
		require.NoError(t, err)
		c.Stop(nodes[2])
		send(t, c.Client(), "t", numbered("old", 5)...)
		time.Sleep(2 * time.Minute)
		want := send(t, c.Client(), "t", numbered("new", 3)...)

		c.Restart(nodes[2])
		c.WaitISR("t", 0, nodes...)
		leadWith(t, c, "t", nodes[2])
		at, err := idle.Send(t.Context(), message("t", "second"))
		require.NoError(t, err)
		require.EqualValues(t, 9, at.Offset)
		require.Equal(t, append(want, "second"), valuesOf(retained(t, c.Client(), "t")))
	})
}

// leadWith makes an in-sync replica the leader of partition 0, and has the others rejoin.
func leadWith(t *testing.T, c *replogtest.Cluster, topic string, id replog.NodeID) {
	t.Helper()
	nodes := describePartition(t, c, topic, 0).Replicas
	for _, other := range without(nodes, id) {
		c.Stop(other)
	}
	require.Equal(t, id, c.Leader(topic, 0))
	for _, other := range without(nodes, id) {
		c.Restart(other)
	}
	c.WaitISR(topic, 0, nodes...)
}

func TestDeletedRecordsStayDeletedWhenEveryNodeLosesPower(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{})
		values, tp := send(t, c.Client(), "t", numbered("a", 10)...), replog.TopicPartition{Topic: "t"}
		require.NoError(t, c.Client().DeleteRecords(t.Context(), tp, 6))
		for _, id := range nodes {
			c.PowerOff(id)
		}
		c.Restart(nodes[1])
		c.Restart(nodes[2])
		require.Equal(t, values[6:], valuesOf(retained(t, c.Client(), "t")))
		_, err := c.Client().Fetch(t.Context(), tp, replog.Offset{At: 2}, replog.FetchOptions{})
		require.ErrorIs(t, err, replog.ErrOffsetOutOfRange)
	})
}

func TestDeleteRecordsChecksItsOffsetAndTopic(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "t", replog.TopicConfig{})
		ctx, client, tp := t.Context(), c.Client(), replog.TopicPartition{Topic: "t"}
		require.NoError(t, client.DeleteRecords(ctx, tp, 0))
		send(t, client, "t", numbered("a", 3)...)
		require.ErrorIs(t, client.DeleteRecords(ctx, tp, 4), replog.ErrOffsetOutOfRange)
		require.ErrorIs(t, client.DeleteRecords(ctx, tp, -1), replog.ErrInvalidConfig)
		require.ErrorIs(t, client.DeleteRecords(ctx, replog.TopicPartition{Topic: "t", Partition: 1}, 0), replog.ErrUnknownTopic)
		require.Len(t, retained(t, client, "t"), 3)

		require.NoError(t, client.DeleteRecords(ctx, tp, 3))
		require.NoError(t, client.DeleteRecords(ctx, tp, 1))
		require.Equal(t, send(t, client, "t", "next"), valuesOf(retained(t, client, "t")))

		require.NoError(t, commitAt(ctx, c.Node(c.Coordinator("g")), 1))
		require.ErrorIs(t, client.DeleteRecords(ctx, replog.TopicPartition{Topic: "__consumer_offsets"}, 0), replog.ErrInvalidConfig)
	})
}
