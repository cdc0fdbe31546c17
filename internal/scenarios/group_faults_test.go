package scenarios_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
	"github.com/replog/replog/transport"
)

// commitDelayer holds up the first commit that passes through it. The client sees its connection
// break, while the node gets the request once release is closed.
type commitDelayer struct {
	transport.Transport
	holding atomic.Bool
	release chan struct{}
}

func (d *commitDelayer) Dial(ctx context.Context, addr string) (net.Conn, error) {
	far, err := d.Transport.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	client, near := net.Pipe()
	go func() { _, _ = io.Copy(near, far) }()
	go d.relay(near, far)
	return client, nil
}

func (d *commitDelayer) relay(near, far net.Conn) {
	defer func() { _ = far.Close() }()
	for buf := make([]byte, 1<<16); ; {
		n, err := near.Read(buf)
		if err != nil {
			return
		}
		if bytes.Contains(buf[:n], []byte("Committer")) && !d.holding.Swap(true) {
			_ = near.Close()
			<-d.release
			_, _ = far.Write(buf[:n])
			time.Sleep(100 * time.Millisecond) // closing would cancel the request
			return
		}
		_, _ = far.Write(buf[:n])
	}
}

func TestCommitThatIsDelayedInTheNetworkDoesNotUndoALaterOne(t *testing.T) {
	delayer := &commitDelayer{}
	cfg := replogtest.Config{Configure: func(cfg *replog.Config) { delayer.Transport = cfg.Transport }}
	onCluster(t, cfg, func(t *testing.T, c *replogtest.Cluster) {
		g := newCrew(t, c, 2)
		g.write(2, 0, 1)
		delayer.release = make(chan struct{})
		client, err := replog.Dial(t.Context(), replog.ClientConfig{Addrs: []string{c.Node(1).Addr()}, Transport: delayer})
		require.NoError(t, err)
		defer func() { require.NoError(t, client.Close()) }()
		consumer, err := client.NewConsumer(replog.ConsumerConfig{Group: "g", Topics: []string{"t"}, ManualCommit: true})
		require.NoError(t, err)
		eventually(t, "the assignment", func() bool { return len(consumer.Assignment()) == 2 })

		first, abandon := context.WithCancel(t.Context())
		go func() {
			synctest.Wait() // The commit is held up, and its retry waits for a pause to end.
			abandon()
		}()
		err = consumer.CommitOffsets(first, map[replog.TopicPartition]replog.Offset{ofT(0): {At: 1}, ofT(1): {At: 1}})
		require.ErrorIs(t, err, context.Canceled)
		require.NoError(t, consumer.CommitOffsets(t.Context(), offsetOfT(2)))
		require.Equal(t, map[int32]int64{0: 2}, g.committed())

		close(delayer.release)
		time.Sleep(time.Second)
		require.Equal(t, map[int32]int64{0: 2, 1: 1}, g.committed(), "partition 1 shows that the late commit arrived")
		require.NoError(t, consumer.CommitOffsets(t.Context(), offsetOfT(1)))
		require.Equal(t, map[int32]int64{0: 1, 1: 1}, g.committed(), "a deliberate rewind")
	})
}

func TestMemberOnADeposedCoordinatorsNodeLosesItsPartitionsBeforeAnotherGetsThem(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		g := newCrew(t, c, 1)
		old := c.Coordinator("g")
		embedded, err := c.Node(old).Client().NewConsumer(replog.ConsumerConfig{Group: "g", Topics: []string{"t"}})
		require.NoError(t, err)
		eventually(t, "the assignment", func() bool { return len(embedded.Assignment()) == 1 })

		c.Isolate(old)
		c.Coordinator("g")
		next := g.join(replog.ConsumerConfig{})
		g.settle([]*hand{next}, 1)
		require.Empty(t, embedded.Assignment())

		c.Heal()
		eventually(t, "the member to return", func() bool { return len(g.describe().Members) == 2 })
	})
}

func TestMembersKeepTheirPartitionsWhileNoNodeReachesTheStore(t *testing.T) {
	var links []interface{ Cut() }
	cfg := replogtest.Config{Configure: func(cfg *replog.Config) { links = append(links, cfg.Store.(interface{ Cut() })) }}
	onCluster(t, cfg, func(t *testing.T, c *replogtest.Cluster) {
		g := newCrew(t, c, 1)
		h := g.join(replog.ConsumerConfig{}).work(0)
		g.settle([]*hand{h}, 1)
		node := c.Node(c.Coordinator("g"))
		for _, link := range links {
			link.Cut()
		}
		time.Sleep(30 * time.Second)
		require.False(t, node.Broker().Confirmed())
		g.write(1, 0)
		g.requireEachReadOnce()
		require.Len(t, h.told(), 1)
	})
}

func TestPositionOfAPartitionThatCameBackCanBeCommittedAgain(t *testing.T) {
	withCrew(t, 2, func(t *testing.T, g *crew) {
		g.write(3, 0, 1)
		eager := replog.ConsumerConfig{Assignors: []replog.Assignor{replog.RangeAssignor()}}
		h := g.join(eager)
		next := map[replog.TopicPartition]replog.Offset{}
		for _, r := range h.take(6) {
			next[ofT(r.Partition)] = r.Next()
		}
		require.NoError(t, h.CommitOffsets(t.Context(), next))
		other := g.join(eager)
		g.settle([]*hand{h, other}, 1, 1)
		require.NoError(t, other.Close())
		g.settle([]*hand{h}, 2)
		require.NoError(t, h.CommitOffsets(t.Context(), next))
	})
}
