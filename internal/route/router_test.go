package route_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/internal/protocol/protocoltest"
	"github.com/replog/replog/internal/route"
	"github.com/replog/replog/replica"
)

var orders = replica.TopicPartition{Topic: "orders"}

// run gives a test three nodes, a topic led by node 1, and a router that has cached it from there.
func run(t *testing.T, test func(t *testing.T, c *protocoltest.Cluster, r *route.Router)) {
	synctest.Test(t, func(t *testing.T) {
		c := protocoltest.New(t, 3)
		c.Create("orders", 1)
		r := c.Router(1)
		_, err := r.Topic(t.Context(), "orders", false)
		require.NoError(t, err)
		test(t, c, r)
	})
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// insist calls Refresh for a while, as a client does whose calls keep failing.
func insist(r *route.Router, d time.Duration) {
	for range d / time.Millisecond {
		r.Refresh()
		time.Sleep(time.Millisecond)
	}
	synctest.Wait()
}

func leader(r *route.Router) replica.NodeID { return r.Cached("orders").Partitions[0].Leader }

func TestCacheFollowsChangesUnasked(t *testing.T) {
	run(t, func(t *testing.T, c *protocoltest.Cluster, r *route.Router) {
		before, changed := r.Cached("orders"), r.Changed()
		c.Create("unrelated", 2)
		time.Sleep(3 * time.Second)
		require.Same(t, before, r.Cached("orders"))
		require.Nil(t, r.Cached("unrelated"))
		require.Equal(t, changed, r.Changed())

		c.Elect(orders, 2)
		<-changed
		require.EqualValues(t, 2, leader(r))
		c.Delete("orders")
		time.Sleep(3 * time.Second)
		require.Nil(t, r.Cached("orders"))
	})
}

func TestNewLeaderIsFoundSoonWhateverBecameOfTheOld(t *testing.T) {
	for name, fault := range map[string]func(*protocoltest.Cluster){
		"killed":    func(c *protocoltest.Cluster) { c.Node(1).Stop() },
		"silent":    func(c *protocoltest.Cluster) { c.Net.Cut("", c.Node(1).Host()) },
		"isolated":  func(c *protocoltest.Cluster) { c.Node(1).Freeze(true) },
		"oblivious": func(c *protocoltest.Cluster) { c.Node(1).Freeze(false) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, c *protocoltest.Cluster, r *route.Router) {
				fault(c)
				insist(r, time.Second)
				c.Elect(orders, 2)
				insist(r, 150*time.Millisecond)
				require.EqualValues(t, 2, leader(r))
				require.Less(t, c.Calls(protocoltest.Metadata), 50, "refreshes are paced")
			})
		})
	}
}

func TestObliviousNodeIsLeftEvenIfNothingFails(t *testing.T) {
	run(t, func(t *testing.T, c *protocoltest.Cluster, r *route.Router) {
		c.Node(1).Freeze(false)
		c.Grow("orders", 2)
		time.Sleep(11 * time.Second)
		require.Len(t, r.Cached("orders").Partitions, 2)
	})
}

func TestSlowNodeIsHeardBesideFastStaleOnes(t *testing.T) {
	run(t, func(t *testing.T, c *protocoltest.Cluster, r *route.Router) {
		c.Node(1).Freeze(false)
		c.Node(3).Freeze(false)
		c.Net.Delay("", c.Node(2).Host(), 400*time.Millisecond)
		c.Elect(orders, 2)
		insist(r, 3*time.Second)
		require.EqualValues(t, 2, leader(r))
	})
}

func TestStaleNodeCannotTakeTheCacheBack(t *testing.T) {
	run(t, func(t *testing.T, c *protocoltest.Cluster, r *route.Router) {
		c.Create("gone", 1)
		c.Elect(orders, 3)
		c.Node(1).Freeze(false)
		c.Delete("gone")
		id := c.Create("orders", 2)
		recreated, err := r.Reload(t.Context(), "orders")
		require.NoError(t, err)
		require.Equal(t, id, recreated.ID, "accepted despite its lower epoch")
		_, err = r.Reload(t.Context(), "gone")
		require.ErrorIs(t, err, replica.ErrUnknownTopic)

		c.Node(2).Stop()
		c.Node(3).Stop()
		insist(r, time.Second)
		require.Same(t, recreated, r.Cached("orders"))
		_, err = r.Topic(within(t, time.Second), "gone", false)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestOnlyAControllerSaysThatATopicIsUnknown(t *testing.T) {
	run(t, func(t *testing.T, c *protocoltest.Cluster, r *route.Router) {
		c.Create("old", 1)
		c.Node(1).Freeze(false)
		c.Create("new", 1)
		_, err := r.Topic(t.Context(), "new", false)
		require.NoError(t, err)
		_, err = r.Topic(t.Context(), "absent", false)
		require.ErrorIs(t, err, replica.ErrUnknownTopic)
		_, err = r.Topic(t.Context(), "../up", false)
		require.ErrorIs(t, err, replica.ErrInvalidConfig)

		c.Node(2).Freeze(true)
		c.Node(3).Freeze(true)
		_, err = r.Topic(t.Context(), "old", false)
		require.NoError(t, err, "what exists needs no controller")
		_, err = r.Topic(within(t, time.Second), "absent", false)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "no controller")
		require.NotErrorIs(t, err, replica.ErrUnknownTopic)
	})
}

func TestSilentNodesDoNotUseUpAShortDeadline(t *testing.T) {
	run(t, func(t *testing.T, c *protocoltest.Cluster, r *route.Router) {
		c.Net.Cut("", c.Node(1).Host())
		c.Net.Cut("", c.Node(2).Host())
		_, err := r.Reload(within(t, 80*time.Millisecond), "orders")
		require.NoError(t, err)

		began := time.Now()
		_, err = r.Reload(t.Context(), "orders")
		require.NoError(t, err)
		require.Zero(t, time.Since(began), "the node that answered is asked first")
	})
}

func TestFailingNodeIsAskedAgainWhileAnotherIsSilent(t *testing.T) {
	run(t, func(t *testing.T, c *protocoltest.Cluster, r *route.Router) {
		c.Net.Cut("", c.Node(1).Host())
		c.Node(2).Stop()
		ready := time.Now().Add(time.Second)
		c.Node(3).Intercept(func(context.Context, protocoltest.Call) error {
			if time.Now().Before(ready) {
				return errcode.ErrUnavailable
			}
			return nil
		})
		_, err := r.Reload(within(t, 1300*time.Millisecond), "orders")
		require.NoError(t, err)
	})
}

func endOffset(ctx context.Context, r *route.Router, tp replica.TopicPartition) (end int64, err error) {
	err = r.AtLeader(ctx, tp, 0, func(ctx context.Context, node protocol.Node, l route.Leader) error {
		result, err := node.Offset(ctx, replica.OffsetRequest{Partition: l.Partition, LeaderEpoch: l.Epoch, Kind: replica.OffsetEnd})
		end = result.Offset
		return err
	})
	return end, err
}

func TestEveryAddressMayChangeButASeed(t *testing.T) {
	run(t, func(t *testing.T, c *protocoltest.Cluster, r *route.Router) {
		seed := c.Node(1).Addr()
		c.Listen(1, "moved:1")
		c.Listen(2, "moved:2")
		c.Listen(3, seed)
		c.Write(orders, "a")
		end, err := endOffset(within(t, time.Second), r, orders)
		require.NoError(t, err)
		require.EqualValues(t, 1, end)
	})
}

func TestAnotherClusterAtAKnownAddressIsNeverUsed(t *testing.T) {
	run(t, func(t *testing.T, c *protocoltest.Cluster, r *route.Router) {
		other := protocoltest.NewOn(t, c.Net, "other", 3)
		takeOver := func(id replica.NodeID) {
			c.Node(id).Stop()
			other.Listen(id, c.Node(id).Addr())
		}
		change := controller.TopicChange{Kind: controller.CreateTopic, Name: "new", ID: replica.NewTopicID()}
		takeOver(1)
		require.NoError(t, r.ChangeTopic(t.Context(), change))
		takeOver(2)
		takeOver(3)
		require.ErrorIs(t, r.ChangeTopic(t.Context(), change), errcode.ErrWrongCluster)
		require.Zero(t, other.Calls(protocoltest.ChangeTopic))
	})
}

func TestReadLeavesASilentLeaderOnceItIsReplaced(t *testing.T) {
	run(t, func(t *testing.T, c *protocoltest.Cluster, r *route.Router) {
		c.Net.Cut("", c.Node(1).Host())
		time.AfterFunc(500*time.Millisecond, func() { c.Elect(orders, 2) })
		_, err := endOffset(within(t, 800*time.Millisecond), r, orders)
		require.NoError(t, err)
	})
}

func TestReadSaysWhyItHasNoLeader(t *testing.T) {
	run(t, func(t *testing.T, c *protocoltest.Cluster, r *route.Router) {
		c.Grow("orders", 2)
		_, err := endOffset(t.Context(), r, replica.TopicPartition{Topic: "orders", Partition: 1})
		require.NoError(t, err, "the cache was only behind")
		_, err = endOffset(t.Context(), r, replica.TopicPartition{Topic: "orders", Partition: 2})
		require.ErrorIs(t, err, replica.ErrUnknownTopic)

		c.Elect(orders, replica.NoNode)
		_, err = endOffset(within(t, time.Second), r, orders)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, replica.ErrNoLeader)

		c.Delete("orders")
		_, err = endOffset(t.Context(), r, orders)
		require.ErrorIs(t, err, replica.ErrUnknownTopic)
	})
}

func TestChangeCutShortIsUnknownOnlyIfItWasSent(t *testing.T) {
	run(t, func(t *testing.T, c *protocoltest.Cluster, r *route.Router) {
		change := controller.TopicChange{Kind: controller.CreateTopic, Name: "new", ID: replica.NewTopicID()}
		c.Node(1).Intercept(func(ctx context.Context, _ protocoltest.Call) error {
			backoff.Sleep(ctx, time.Hour)
			return ctx.Err()
		})
		c.Node(2).Stop()
		c.Node(3).Stop()
		require.ErrorIs(t, r.ChangeTopic(within(t, time.Second), change), errcode.ErrOutcomeUnknown)

		c.Node(1).Stop()
		synctest.Wait()
		err := r.ChangeTopic(within(t, time.Second), change)
		require.True(t, errcode.Retriable(err), err)
	})
}

func TestUnusedTopicsAreForgottenUnlessWatched(t *testing.T) {
	run(t, func(t *testing.T, c *protocoltest.Cluster, r *route.Router) {
		release := r.Watch("later")
		defer release()
		time.Sleep(11 * time.Minute)
		c.Create("later", 1)
		time.Sleep(3 * time.Second)
		require.Nil(t, r.Cached("orders"))
		require.NotNil(t, r.Cached("later"))
	})
}

func TestCloseEndsCalls(t *testing.T) {
	run(t, func(t *testing.T, c *protocoltest.Cluster, r *route.Router) {
		c.Net.Cut("", "")
		errs := make(chan error, 2)
		go func() { _, err := r.Reload(t.Context(), "orders"); errs <- err }()
		go func() { _, err := endOffset(t.Context(), r, orders); errs <- err }()
		time.Sleep(time.Second)
		began := time.Now()
		go r.Close()
		r.Close()
		require.ErrorIs(t, <-errs, errcode.ErrClosed)
		require.ErrorIs(t, <-errs, errcode.ErrClosed)
		require.Zero(t, time.Since(began))
	})
}

func TestLocalNodeNeedsNoNetworkAndCachedNoAllocation(t *testing.T) {
	c := protocoltest.New(t, 1)
	c.Create("orders", 1)
	r := route.New(route.Config{Local: c.Node(1), LocalID: 1})
	defer r.Close()
	_, err := endOffset(t.Context(), r, orders)
	require.NoError(t, err)
	require.Zero(t, testing.AllocsPerRun(100, func() { r.Cached(orders.Topic) }))
}
