package zkstore_test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/zktest"
)

const (
	topic      = "orders"
	partitions = 3
)

// cluster is three nodes on loopback TCP, each with a proxy of its own to ZooKeeper, and a client
// that keeps writing to every partition with acks=all.
type cluster struct {
	*site
	nodes   map[replog.NodeID]*replog.Node
	proxies map[replog.NodeID]*zktest.Proxy
	client  *replog.Client
	acked   [partitions]atomic.Int64
}

func clusterSurvives(s *site) {
	c := startCluster(s)
	stop := c.write()
	defer stop()
	c.awaitWrites()

	deposed := c.describe(0).Controller
	c.proxies[deposed].Cut()
	s.await("the controller's session to expire", func() bool {
		info := c.describe(deposed)
		return info.Controller != deposed && !info.Nodes[deposed-1].Live
	})
	c.awaitWrites()
	c.proxies[deposed].Heal()
	c.awaitFullISRs()

	s.server.Kill()
	c.awaitWrites()
	s.server.Restart()
	require.NoError(s, c.client.CreateTopic(s.ctx, "after-the-restart", replog.TopicConfig{}))
	c.awaitFullISRs()

	// The sessions and watches still work: the others take over from a node that leaves.
	leaving := c.describe(0).Controller
	require.NoError(s, c.nodes[leaving].Close())
	s.await("another controller", func() bool { return c.describe(leaving).Controller != leaving })
	c.awaitWrites()
	stop()
	for partition := range int32(partitions) {
		c.checkRecords(partition)
	}
}

func startCluster(s *site) *cluster {
	c := &cluster{site: s, nodes: map[replog.NodeID]*replog.Node{}, proxies: map[replog.NodeID]*zktest.Proxy{}}
	var addrs []string
	for id := replog.NodeID(1); id <= 3; id++ {
		cfg, proxy := s.proxied()
		node, err := replog.Start(s.ctx, replog.Config{
			ID: id, Dirs: []string{s.TempDir()}, Addr: "127.0.0.1:0", Store: s.store(cfg), SessionTimeout: 2 * time.Second, Logger: cfg.Logger,
		})
		require.NoError(s, err)
		s.Cleanup(func() { assert.NoError(s, node.Close()) })
		c.nodes[id], c.proxies[id], addrs = node, proxy, append(addrs, node.Addr())
	}
	for _, node := range c.nodes {
		require.NoError(s, node.Ready(s.ctx))
	}
	var err error
	c.client, err = replog.Dial(s.ctx, replog.ClientConfig{Addrs: addrs, Logger: s.cfg.Logger})
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, c.client.Close()) })
	require.NoError(s, c.client.CreateTopic(s.ctx, topic, replog.TopicConfig{Partitions: partitions, ReplicationFactor: 3}))
	return c
}

// write sends each partition the numbers from 0 until stop is called. No send may fail.
func (c *cluster) write() (stop func()) {
	producer, err := c.client.NewProducer(replog.ProducerConfig{Acks: replog.AcksAll})
	require.NoError(c, err)
	var stopped atomic.Bool
	var wg sync.WaitGroup
	for partition := range int32(partitions) {
		wg.Go(func() {
			for acked := &c.acked[partition]; !stopped.Load(); acked.Add(1) {
				_, err := producer.Send(c.ctx, replog.Message{Topic: topic, Partition: &partition, Value: fmt.Append(nil, acked.Load())})
				if !assert.NoError(c, err) {
					return
				}
			}
		})
	}
	return func() {
		stopped.Store(true)
		wg.Wait()
	}
}

func (c *cluster) awaitWrites() {
	c.Helper()
	for i := range c.acked {
		goal := c.acked[i].Load() + 20
		c.await("writes to go on", func() bool { return c.acked[i].Load() >= goal })
	}
}

// describe asks a node other than the given one.
func (c *cluster) describe(avoid replog.NodeID) replog.ClusterInfo {
	info, err := c.nodes[avoid%3+1].Client().DescribeCluster(c.ctx)
	require.NoError(c, err)
	return info
}

func (c *cluster) awaitFullISRs() {
	c.Helper()
	c.await("every replica to be in sync", func() bool {
		info, err := c.client.DescribeTopic(c.ctx, topic)
		require.NoError(c, err)
		return !slices.ContainsFunc(info.Partitions, func(p replog.PartitionInfo) bool { return len(p.ISR) < 3 })
	})
}

func (c *cluster) checkRecords(partition int32) {
	tp := replog.TopicPartition{Topic: topic, Partition: partition}
	end, err := c.client.EndOffset(c.ctx, tp)
	require.NoError(c, err)
	require.Equal(c, c.acked[partition].Load(), end.At)
	for next, want := (replog.Offset{}), 0; next.At < end.At; {
		result, err := c.client.Fetch(c.ctx, tp, next, replog.FetchOptions{MaxWait: time.Second})
		require.NoError(c, err)
		for _, r := range result.Records {
			require.Equal(c, fmt.Sprint(want), string(r.Value))
			want++
		}
		next = result.Next
	}
}
