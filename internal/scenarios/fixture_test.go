package scenarios_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
)

// scenario is the body of a test. It runs in a synctest bubble, so its waits take no real time.
type scenario func(t *testing.T, c *replogtest.Cluster)

// onCluster runs a scenario on one new cluster.
func onCluster(t *testing.T, cfg replogtest.Config, run scenario) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { run(t, replogtest.NewCluster(t, cfg)) })
}

// onBothStores runs a scenario with a separate store, and again with the embedded quorum.
func onBothStores(t *testing.T, cfg replogtest.Config, run scenario) {
	t.Helper()
	for _, store := range []string{"separate store", "embedded quorum"} {
		t.Run(store, func(t *testing.T) {
			cfg.Quorum = store == "embedded quorum"
			onCluster(t, cfg, run)
		})
	}
}

// within returns a context that ends after d, or with the test.
func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// eventually fails the test unless holds comes true within a minute of the bubble's time.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waited in vain for %s", what)
	}
}

// createTopic creates a topic, and returns the replicas of its partition 0, the leader first.
func createTopic(t *testing.T, c *replogtest.Cluster, topic string, cfg replog.TopicConfig) []replog.NodeID {
	t.Helper()
	require.NoError(t, c.Client().CreateTopic(t.Context(), topic, cfg))
	return describePartition(t, c, topic, 0).Replicas
}

// describePartition needs a controller.
func describePartition(t *testing.T, c *replogtest.Cluster, topic string, partition int32) replog.PartitionInfo {
	t.Helper()
	info, err := c.Client().DescribeTopic(t.Context(), topic)
	require.NoError(t, err)
	return info.Partitions[partition]
}

// newProducer returns a producer that closes with its client.
func newProducer(t *testing.T, client *replog.Client, cfg replog.ProducerConfig) *replog.Producer {
	t.Helper()
	p, err := client.NewProducer(cfg)
	require.NoError(t, err)
	return p
}

// numbered returns n values: "a0", "a1" and so on for the prefix "a".
func numbered(prefix string, n int) []string {
	values := make([]string, n)
	for i := range values {
		values[i] = fmt.Sprint(prefix, i)
	}
	return values
}

// message is addressed to partition 0.
func message(topic, value string) replog.Message {
	return replog.Message{Topic: topic, Partition: new(int32(0)), Value: []byte(value)}
}

// send writes values to partition 0 with acks=all, a batch for each, and returns them.
func send(t *testing.T, client *replog.Client, topic string, values ...string) []string {
	t.Helper()
	p := newProducer(t, client, replog.ProducerConfig{})
	for _, value := range values {
		_, err := p.Send(t.Context(), message(topic, value))
		require.NoError(t, err, "sending %q", value)
	}
	require.NoError(t, p.Close())
	return values
}

// readRecords returns all that a partition has committed.
func readRecords(t *testing.T, client *replog.Client, topic string, partition int32) (records []replog.Record) {
	t.Helper()
	tp := replog.TopicPartition{Topic: topic, Partition: partition}
	end, err := client.EndOffset(t.Context(), tp)
	require.NoError(t, err)
	for next := (replog.Offset{}); next.At < end.At; {
		result, err := client.Fetch(t.Context(), tp, next, replog.FetchOptions{MaxWait: time.Minute})
		require.NoError(t, err)
		require.NotEmpty(t, result.Records, "at offset %d of %d", next.At, end.At)
		records, next = append(records, result.Records...), result.Next
	}
	return records
}

// readAll returns the values that partition 0 has committed.
func readAll(t *testing.T, client *replog.Client, topic string) []string {
	t.Helper()
	return valuesOf(readRecords(t, client, topic, 0))
}

func valuesOf(records []replog.Record) (values []string) {
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	return values
}

// without returns the nodes other than the given ones.
func without(nodes []replog.NodeID, gone ...replog.NodeID) []replog.NodeID {
	return slices.DeleteFunc(slices.Clone(nodes), func(id replog.NodeID) bool { return slices.Contains(gone, id) })
}
