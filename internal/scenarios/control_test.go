package scenarios_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replica"
	"github.com/replog/replog/replogtest"
	"github.com/replog/replog/transport"
)

const defaultSession = 3 * time.Second

func threeNodes() []replog.NodeID { return []replog.NodeID{1, 2, 3} }

// nodeRecord returns what the controller has recorded of a node.
func nodeRecord(t *testing.T, c *replogtest.Cluster, id replog.NodeID) replica.Node {
	t.Helper()
	image, _ := c.Node(c.Controller()).Broker().Metadata()
	return image.Nodes()[id-1]
}

// topicLedBy creates topics until the given node leads one, and returns its name.
func topicLedBy(t *testing.T, c *replogtest.Cluster, id replog.NodeID, cfg replog.TopicConfig) string {
	t.Helper()
	for i := 0; ; i++ {
		if name := fmt.Sprintf("node%d-try%d", id, i); createTopic(t, c, name, cfg)[0] == id {
			return name
		}
	}
}

func TestControllerThatResumesAfterAnotherWasElectedChangesNothing(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		old := c.Controller()
		topic := topicLedBy(t, c, old, replog.TopicConfig{})
		want := send(t, c.Client(), topic, "before")
		before, err := c.Client().DescribeCluster(t.Context())
		require.NoError(t, err)

		c.Isolate(old)
		refused := make(chan error, 1)
		go func() {
			refused <- c.Node(old).Client().CreateTopic(t.Context(), "contested", replog.TopicConfig{Partitions: 1})
		}()
		require.NotEqual(t, old, c.Controller())
		require.NoError(t, c.Client().CreateTopic(t.Context(), "contested", replog.TopicConfig{Partitions: 2}))
		want = append(want, send(t, c.Client(), topic, "meanwhile")...)
		leader := c.Leader(topic, 0)

		c.Heal()
		require.ErrorIs(t, <-refused, replog.ErrTopicExists)
		c.WaitISR(topic, 0, threeNodes()...)
		require.Equal(t, leader, c.Leader(topic, 0))
		after, err := c.Node(old).Client().DescribeCluster(t.Context())
		require.NoError(t, err)
		require.Equal(t, before.ControllerEpoch+1, after.ControllerEpoch)
		require.Equal(t, want, readAll(t, c.Node(old).Client(), topic))
	})
}

func TestRestartWithinTheSessionEndsTheLeaderEpochAtOnce(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		for _, id := range threeNodes() {
			topic := topicLedBy(t, c, id, replog.TopicConfig{ReplicationFactor: 1})
			want, began := send(t, c.Client(), topic, "kept"), time.Now()
			c.PowerOff(id)
			c.Restart(id)
			require.Less(t, time.Since(began), defaultSession, "the node waited for its own stale registration")
			require.Greater(t, describePartition(t, c, topic, 0).LeaderEpoch, int32(1))
			require.Equal(t, want, readAll(t, c.Client(), topic))
		}
	})
}

func TestCrashIsNoticedLongBeforeSilenceIs(t *testing.T) {
	const session = 30 * time.Second
	cfg := replogtest.Config{Configure: func(cfg *replog.Config) { cfg.SessionTimeout = session }}
	onBothStores(t, cfg, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "orders", replog.TopicConfig{})
		outage := func(id replog.NodeID, fault func(replog.NodeID)) time.Duration {
			time.Sleep(time.Minute) // longer than any idle connection lasts
			began := time.Now()
			fault(id)
			c.WaitISR("orders", 0, without(threeNodes(), id)...)
			took := time.Since(began)
			c.Restart(id)
			c.WaitISR("orders", 0, threeNodes()...)
			return took
		}
		require.Less(t, outage(c.Controller(), c.Kill), session/10)
		require.Less(t, outage(without(threeNodes(), c.Controller())[0], c.Kill), session/10)
		require.InDelta(t, session, outage(c.Controller(), c.PowerOff), float64(session/2))
	})
}

// firewall, once raised, breaks and refuses one node's connections to one address.
type firewall struct {
	transport.Transport
	mu      sync.Mutex
	blocked string
	conns   map[net.Conn]string
}

func (f *firewall) Dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := f.Transport.Dial(ctx, addr)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil && addr == f.blocked {
		return nil, errors.Join(transport.ErrRefused, conn.Close())
	} else if err == nil {
		f.conns[conn] = addr
	}
	return conn, err
}

func (f *firewall) raise(addr string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.blocked = addr
	for conn, to := range f.conns {
		if to == addr {
			_ = conn.Close()
		}
	}
}

func TestFirewallCostsOneRegistrationAndNoMore(t *testing.T) {
	firewalls := map[replog.NodeID]*firewall{}
	cfg := replogtest.Config{Configure: func(cfg *replog.Config) {
		firewalls[cfg.ID] = &firewall{Transport: cfg.Transport, conns: map[net.Conn]string{}}
		cfg.Transport = firewalls[cfg.ID]
	}}
	onBothStores(t, cfg, func(t *testing.T, c *replogtest.Cluster) {
		others := without(threeNodes(), c.Controller())
		watcher, victim := others[0], others[1]
		topic := topicLedBy(t, c, victim, replog.TopicConfig{})
		want, first := send(t, c.Client(), topic, "before"), nodeRecord(t, c, victim)
		time.Sleep(time.Second)

		firewalls[watcher].raise(first.Addr)
		time.Sleep(2 * defaultSession)
		second := nodeRecord(t, c, victim)
		require.True(t, second.Live)
		require.Greater(t, second.Epoch, first.Epoch)
		time.Sleep(time.Minute)
		require.Equal(t, second, nodeRecord(t, c, victim))
		want = append(want, send(t, c.Client(), topic, "after")...)
		require.Equal(t, want, readAll(t, c.Client(), topic))
	})
}

func TestQuietClusterChangesNothing(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "orders", replog.TopicConfig{})
		before, _ := c.Node(1).Broker().Metadata()
		time.Sleep(3 * time.Minute)
		after, err := c.Node(1).Broker().FreshMetadata(t.Context())
		require.NoError(t, err)
		require.Same(t, before, after)
	})
}

func TestRollingRestartStallsNoWriteForLong(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "orders", replog.TopicConfig{})
		p := newProducer(t, c.Client(), replog.ProducerConfig{DeliveryTimeout: defaultSession / 3})
		ctx, stop := context.WithCancel(t.Context())
		var sent []string
		failed := make(chan error, 1)
		go func() {
			var err error
			for ; err == nil && ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				sent = append(sent, fmt.Sprint(len(sent)))
				_, err = p.Send(t.Context(), message("orders", sent[len(sent)-1]))
			}
			failed <- err
		}()
		for _, id := range threeNodes() {
			time.Sleep(100 * time.Millisecond)
			c.Stop(id)
			for _, other := range without(threeNodes(), id) {
				image, _ := c.Node(other).Broker().Metadata()
				require.NotContains(t, image.Topic("orders").Partitions[0].ISR, id, "the node went before node %d knew", other)
			}
			time.Sleep(100 * time.Millisecond)
			c.Restart(id)
			c.WaitISR("orders", 0, threeNodes()...)
		}
		stop()
		require.NoError(t, <-failed)
		require.Equal(t, sent, readAll(t, c.Client(), "orders"))
	})
}

func TestWholeClusterStopsPromptlyAndResumes(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "orders", replog.TopicConfig{SyncInterval: time.Hour})
		want, began := send(t, c.Client(), "orders", "a", "b"), time.Now()
		for _, id := range threeNodes() {
			c.Stop(id)
		}
		require.Less(t, time.Since(began), defaultSession/2)
		for _, id := range threeNodes() {
			c.PowerOff(id)
			c.Restart(id)
		}
		c.WaitISR("orders", 0, threeNodes()...)
		require.Equal(t, want, readAll(t, c.Client(), "orders"))
	})
}

func TestLeaderWithoutTheStoreServesAllButAcksLeader(t *testing.T) {
	onCluster(t, replogtest.Config{Quorum: true}, func(t *testing.T, c *replogtest.Cluster) {
		id := createTopic(t, c, "orders", replog.TopicConfig{ReplicationFactor: 1})[0]
		hasty := newProducer(t, c.Client(), replog.ProducerConfig{Acks: replog.AcksLeader, DeliveryTimeout: 10 * time.Second})
		for _, other := range without(threeNodes(), id) {
			c.PowerOff(other)
		}
		time.Sleep(2 * defaultSession)

		_, err := hasty.Send(t.Context(), message("orders", "refused"))
		require.ErrorContains(t, err, "cannot confirm its session")
		require.NotErrorIs(t, err, replog.ErrOutcomeUnknown)
		fresh := c.NewClient()
		require.Equal(t, send(t, fresh, "orders", "safe"), readAll(t, fresh, "orders"))
		require.ErrorIs(t, fresh.CreateTopic(within(t, time.Minute), "other", replog.TopicConfig{}), replog.ErrUnavailable)

		c.Restart(without(threeNodes(), id)[0])
		_, err = hasty.Send(t.Context(), message("orders", "taken"))
		require.NoError(t, err)
	})
}

func TestReplicationGoesOnWhileNoNodeReachesTheStore(t *testing.T) {
	var links []interface{ Cut() }
	cfg := replogtest.Config{Configure: func(cfg *replog.Config) { links = append(links, cfg.Store.(interface{ Cut() })) }}
	onCluster(t, cfg, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "orders", replog.TopicConfig{})
		for _, link := range links {
			link.Cut()
		}
		time.Sleep(2 * defaultSession)
		want := send(t, c.Client(), "orders", "during")
		require.Equal(t, want, readAll(t, c.NewClient(), "orders"))
		_, err := newProducer(t, c.Client(), replog.ProducerConfig{Acks: replog.AcksLeader}).Send(within(t, time.Second), message("orders", "refused"))
		require.ErrorIs(t, err, replog.ErrNotLeader)
		require.NotErrorIs(t, err, replog.ErrOutcomeUnknown)
	})
}

func TestPowerLossEverywhereWithTwoDisksWipedLosesNothing(t *testing.T) {
	for _, order := range [][]replog.NodeID{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}, {3, 2, 1}} {
		for _, pause := range []time.Duration{0, 2 * defaultSession} {
			onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
				const survivor = 1
				createTopic(t, c, "orders", replog.TopicConfig{})
				want := send(t, c.Client(), "orders", numbered("v", 5)...)
				// Sessions expire in this order too, each at its own moment.
				for _, id := range order {
					c.PowerOff(id)
					time.Sleep(time.Millisecond)
				}
				for _, id := range order {
					if time.Sleep(pause); id != survivor {
						c.Wipe(id)
					}
					c.Restart(id)
				}
				c.WaitISR("orders", 0, threeNodes()...)
				c.Kill(survivor)
				require.Equal(t, want, readAll(t, c.Client(), "orders"))
			})
		}
	}
}

func TestPartitionWithNoTrustworthyReplicaWaitsUntilUncleanElectionIsAllowed(t *testing.T) {
	onBothStores(t, replogtest.Config{Nodes: 5}, func(t *testing.T, c *replogtest.Cluster) {
		replicas := createTopic(t, c, "orders", replog.TopicConfig{MinInSyncReplicas: 1})
		leader, short, long := replicas[0], replicas[1], replicas[2]
		want := send(t, c.Client(), "orders", "all three")
		c.Stop(short)
		want = append(want, send(t, c.Client(), "orders", "two")...)
		c.Stop(long)
		send(t, c.Client(), "orders", "lost")
		c.Kill(leader)
		c.Restart(short)
		c.Restart(long)

		_, err := newProducer(t, c.Client(), replog.ProducerConfig{DeliveryTimeout: 20 * time.Second}).Send(t.Context(), message("orders", "refused"))
		require.ErrorIs(t, err, replog.ErrNoLeader)
		require.NoError(t, c.Client().AlterTopic(t.Context(), "orders", replog.TopicConfig{UncleanElection: new(true)}))
		require.Equal(t, long, c.Leader("orders", 0))
		want = append(want, send(t, c.Client(), "orders", "after")...)

		c.Restart(leader)
		c.WaitISR("orders", 0, replicas...)
		c.Stop(short)
		c.Stop(long)
		require.Equal(t, want, readAll(t, c.Client(), "orders"))
	})
}

func TestNodeOutsideTheVotersLeadsGovernsAndReturns(t *testing.T) {
	cfg := replogtest.Config{Nodes: 4, Quorum: true, Configure: func(cfg *replog.Config) { delete(cfg.Voters, 4) }}
	onCluster(t, cfg, func(t *testing.T, c *replogtest.Cluster) {
		topic := topicLedBy(t, c, 4, replog.TopicConfig{})
		want := send(t, c.Client(), topic, "a")
		for i := 0; c.Controller() != 4; i++ {
			require.Less(t, i, 200, "the node never became controller")
			c.ExpireSession(c.Controller())
		}
		replicas := describePartition(t, c, topic, 0).Replicas
		c.WaitISR(topic, 0, replicas...)
		c.Kill(4)
		want = append(want, send(t, c.Client(), topic, "b")...)
		c.Wipe(4)
		c.Restart(4)
		c.WaitISR(topic, 0, replicas...)
		require.Equal(t, want, readAll(t, c.Node(4).Client(), topic))
		eventually(t, "the node to keep its identity and the voters' addresses, and no metadata", func() bool {
			names, _ := c.Storage(4).List("data/quorum")
			return slices.Equal(names, []string{"contacts", "identity"})
		})
	})
}
