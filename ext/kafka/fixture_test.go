package kafka_test

import (
	"encoding/binary"
	"hash/crc32"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/ext/kafka"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
	"github.com/replog/replog/replogtest"
)

// setup describes a fixture.
type setup struct {
	nodes  int
	node   func(*replog.Config)
	server func(*kafka.Config)
}

// fixture is a cluster with the empty topic "orders", whose one partition is on every node and led
// by node 1. Leaderships move only when they must.
type fixture struct {
	*replogtest.Cluster
	t     *testing.T
	kafka *replogtest.Kafka
}

func (s setup) run(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, Cluster: replogtest.NewCluster(t, replogtest.Config{Nodes: s.nodes, Configure: func(cfg *replog.Config) {
			if cfg.ManualPreferredLeaders = true; s.node != nil {
				s.node(cfg)
			}
		}})}
		f.kafka = f.ServeKafka(replogtest.KafkaConfig{Configure: s.server})
		f.create("orders", replog.TopicConfig{}, []replog.NodeID{1, 2, 3}[:s.nodes])
		test(t, f)
	})
}

func onOne(t *testing.T, test func(*testing.T, *fixture))   { setup{nodes: 1}.run(t, test) }
func onThree(t *testing.T, test func(*testing.T, *fixture)) { setup{nodes: 3}.run(t, test) }

func (f *fixture) create(name string, cfg replog.TopicConfig, replicas ...[]replog.NodeID) {
	f.t.Helper()
	require.NoError(f.t, f.Node(1).Client().CreateTopicOn(f.t.Context(), name, cfg, replicas))
	synctest.Wait()
}

func (f *fixture) dial(id replog.NodeID) *client {
	f.t.Helper()
	conn, err := f.kafka.Dial("tcp", f.kafka.Addrs()[id-1])
	require.NoError(f.t, err)
	return newClient(f.t, conn)
}

// coordinator dials the node that takes a group's calls.
func (f *fixture) coordinator(group string) *client {
	id := f.Coordinator(group)
	pass(time.Second)
	return f.dial(id)
}

// topic returns what the controller knows of a topic, or nil.
func (f *fixture) topic(name string) *replica.Topic {
	f.t.Helper()
	image, err := f.Node(f.Controller()).Broker().FreshMetadata(f.t.Context())
	require.NoError(f.t, err)
	return image.Topic(name)
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// batchOf holds a record for each value, which is also its key.
func batchOf(values ...string) log.Batch { return batchBy(nil, values...) }

func batchBy(producer *log.Producer, values ...string) log.Batch {
	var b log.Builder
	for _, v := range values {
		b.Add(log.Record{UnixMilli: time.Now().UnixMilli(), Key: []byte(v), Value: []byte(v)})
	}
	batch, _ := b.Finish(nil, log.NoCompression, producer)
	return batch
}

// edited returns a batch with other fields, and a right length and checksum.
func edited(t *testing.T, batch log.Batch, edit func(*kmsg.RecordBatch)) log.Batch {
	var b kmsg.RecordBatch
	require.NoError(t, b.ReadFrom(batch))
	edit(&b)
	b.Length = int32(log.BatchHeaderBytes - 12 + len(b.Records))
	out := b.AppendTo(nil)
	binary.BigEndian.PutUint32(out[17:], crc32.Checksum(out[21:], crc32.MakeTable(crc32.Castagnoli)))
	return out
}

// bases returns the first offset of each batch.
func bases(t *testing.T, records []byte) (offsets []int64) {
	for len(records) > 0 {
		batch, rest, err := log.NextBatch(records)
		require.NoError(t, err)
		offsets, records = append(offsets, batch.BaseOffset()), rest
	}
	return offsets
}

func (c *client) produced(req *kmsg.ProduceRequest) kmsg.ProduceResponseTopicPartition {
	c.t.Helper()
	return ask(c, req).Topics[0].Partitions[0]
}

func (c *client) fetched(req *kmsg.FetchRequest) kmsg.FetchResponseTopicPartition {
	c.t.Helper()
	return ask(c, req).Topics[0].Partitions[0]
}

func (c *client) offset(topic string, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	c.t.Helper()
	return ask(c, listOffsets(topic, 0, timestamp)).Topics[0].Partitions[0]
}

func (c *client) committed(group, topic string) int64 {
	c.t.Helper()
	resp := ask(c, offsetFetch(group, topic))
	require.Equal(c.t, "OK", outcome(resp))
	return resp.Groups[0].Topics[0].Partitions[0].Offset
}

// found makes a stable group of one.
func (c *client) found(group string) member {
	c.t.Helper()
	joined := ask(c.at(3), member{group: group}.join())
	require.Equal(c.t, "OK", outcome(joined))
	m := member{group: group, id: joined.MemberID, generation: joined.Generation}
	c.must(m.sync())
	return m
}
