package kafkaclients_test

import (
	"bytes"
	"crypto/rand"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/replog/replog"
)

const (
	valueBytes = 100
	// bufferBytes is what the native producer may hold by default, and franz-go is given the same.
	bufferBytes = 64 << 20
)

// noise holds values that do not compress.
type noise []byte

func (n noise) value(i int) []byte {
	from := i * 61 % (len(n) - valueBytes)
	return n[from : from+valueBytes]
}

func (n noise) check(b *testing.B, i int, value []byte) {
	if !bytes.Equal(value, n.value(i)) {
		b.Fatalf("record %d is not what was written", i)
	}
}

// contestant returns functions that write b.N records with acks=all, and read them from the start.
type contestant func(b *testing.B, c *diskCluster, values noise) (write, read func())

// BenchmarkFranzGoAgainstNative gives each client a new cluster and one partition.
func BenchmarkFranzGoAgainstNative(b *testing.B) {
	values := make(noise, 1<<16)
	_, _ = rand.Read(values)
	nativeWrites, nativeReads := rates(b, nativeContestant, values)
	franzWrites, franzReads := rates(b, franzContestant, values)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(nativeWrites, "produce-native/s")
	b.ReportMetric(franzWrites, "produce-franz/s")
	b.ReportMetric(franzWrites/nativeWrites, "produce-ratio")
	b.ReportMetric(nativeReads, "consume-native/s")
	b.ReportMetric(franzReads, "consume-franz/s")
	b.ReportMetric(franzReads/nativeReads, "consume-ratio")
}

// rates are in records a second.
func rates(b *testing.B, start contestant, values noise) (writes, reads float64) {
	c := startDiskCluster(b)
	admin := c.nodes[0].Client()
	require.NoError(b, admin.CreateTopic(b.Context(), topic, replog.TopicConfig{}))
	for _, node := range c.nodes {
		_, err := node.Broker().FreshMetadata(b.Context())
		require.NoError(b, err)
	}
	rate := func(work func()) float64 {
		runtime.GC()
		began := time.Now()
		work()
		return float64(b.N) / time.Since(began).Seconds()
	}
	write, read := start(b, c, values)
	writes, reads = rate(write), rate(read)
	end, err := admin.EndOffset(b.Context(), replog.TopicPartition{Topic: topic})
	require.NoError(b, err)
	require.EqualValues(b, b.N, end.At)
	require.NoError(b, admin.DeleteTopic(b.Context(), topic))
	return writes, reads
}

func nativeContestant(b *testing.B, c *diskCluster, values noise) (write, read func()) {
	ctx := b.Context()
	client, err := replog.Dial(ctx, replog.ClientConfig{Addrs: c.addrs})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, client.Close()) })
	write = func() {
		producer, err := client.NewProducer(replog.ProducerConfig{})
		require.NoError(b, err)
		for i := range b.N {
			if err := producer.SendAsync(ctx, replog.Message{Topic: topic, Value: values.value(i)}, nil); err != nil {
				b.Fatal(err)
			}
		}
		require.NoError(b, producer.Flush(ctx))
		require.NoError(b, producer.Close())
	}
	read = func() {
		consumer, err := client.NewConsumer(replog.ConsumerConfig{Topics: []string{topic}})
		require.NoError(b, err)
		for i := 0; i < b.N; {
			records, err := consumer.Poll(ctx)
			require.NoError(b, err)
			for j := range records {
				values.check(b, i, records[j].Value)
				i++
			}
		}
		require.NoError(b, consumer.Close())
	}
	return write, read
}

func franzContestant(b *testing.B, c *diskCluster, values noise) (write, read func()) {
	ctx := b.Context()
	client := mustFranz(b)(kgo.NewClient(kgo.SeedBrokers(c.kafkaAddrs...),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedRecords(bufferBytes/valueBytes)))
	require.NoError(b, client.Ping(ctx))
	write = func() {
		done := func(_ *kgo.Record, err error) {
			if err != nil {
				b.Error(err)
			}
		}
		for i := range b.N {
			client.Produce(ctx, &kgo.Record{Topic: topic, Value: values.value(i)}, done)
		}
		require.NoError(b, client.Flush(ctx))
	}
	read = func() {
		client := mustFranz(b)(kgo.NewClient(kgo.SeedBrokers(c.kafkaAddrs...), kgo.ConsumeTopics(topic)))
		defer client.Close()
		for i := 0; i < b.N; {
			fetches := client.PollFetches(ctx)
			require.NoError(b, fetches.Err())
			fetches.EachRecord(func(r *kgo.Record) {
				values.check(b, i, r.Value)
				i++
			})
		}
	}
	return write, read
}
