package badinput_test

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/controller"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
	"github.com/replog/replog/transport"
)

const (
	nodeAddr = "node:7400"
	topic    = "orders"
)

// partition is the first of topic. Its ID is fixed, so that prepared requests can name it.
var partition = replica.PartitionID{Topic: replica.TopicID{1}}

// fixture is a node with the embedded quorum and one topic, on a network and a disk in memory.
type fixture struct {
	t       testing.TB
	network *transport.Network
	disk    *log.MemStorage
	node    *replog.Node
}

func withNode(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t)) })
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{t: t, network: transport.NewNetwork(), disk: log.NewMemStorage()}
	var err error
	f.node, err = replog.Start(t.Context(), replog.Config{
		Dirs: []string{"data"}, Addr: nodeAddr, Transport: f.network.Host("node"), Storage: f.disk,
		Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, f.node.Close()) })
	require.NoError(t, f.node.Ready(f.within(time.Minute)))
	require.NoError(t, f.node.Broker().ChangeTopic(t.Context(), controller.TopicChange{Kind: controller.CreateTopic, Name: topic, ID: partition.Topic}))
	return f
}

// within returns a context that ends after d, or with the test.
func (f *fixture) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(f.t.Context(), d)
	f.t.Cleanup(cancel)
	return ctx
}

func (f *fixture) dialClient(ctx context.Context, over transport.Transport) (*replog.Client, error) {
	client, err := replog.Dial(ctx, replog.ClientConfig{Addrs: []string{nodeAddr}, Transport: over, Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		f.t.Cleanup(func() { _ = client.Close() })
	}
	return client, err
}

// newClient returns a well-behaved client.
func (f *fixture) newClient() *replog.Client {
	client, err := f.dialClient(f.within(time.Minute), f.network.Host("client"))
	require.NoError(f.t, err)
	return client
}

// write appends a batch to the partition, in the node's process.
func (f *fixture) write(batch log.Batch) {
	pending, err := f.node.Broker().Append(f.t.Context(), replica.AppendRequest{Partition: partition, LeaderEpoch: replica.NoEpoch, Batch: batch})
	require.NoError(f.t, err)
	_, err = pending.Wait(f.t.Context())
	require.NoError(f.t, err)
}

func batchOf(t testing.TB, compression log.Compression, records ...log.Record) log.Batch {
	var b log.Builder
	for _, r := range records {
		b.Add(r)
	}
	batch, err := b.Finish(log.NewCodec(), compression, nil)
	require.NoError(t, err)
	return batch
}

// requireServed has a client write a record and read it back, each within the given time.
func (f *fixture) requireServed(client *replog.Client, patience time.Duration) {
	f.t.Helper()
	producer, err := client.NewProducer(replog.ProducerConfig{Compression: log.Zstd})
	require.NoError(f.t, err)
	value := make([]byte, 10_000)
	sent, err := producer.Send(f.within(patience), replog.Message{Topic: topic, Value: value})
	require.NoError(f.t, err)
	got, err := client.Fetch(f.within(patience), replog.TopicPartition{Topic: topic}, replog.Offset{At: sent.Offset}, replog.FetchOptions{})
	require.NoError(f.t, err)
	require.Len(f.t, got.Records, 1)
	require.Equal(f.t, value, got.Records[0].Value)
}
