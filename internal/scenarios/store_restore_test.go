package scenarios_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/controller"
	"github.com/replog/replog/controller/memstore"
	"github.com/replog/replog/replogtest"
)

// restorable is a store that can go back to a backup, with the versions that it had then.
type restorable struct {
	t       *testing.T
	mu      sync.Mutex
	present *memstore.Store
	failIn  atomic.Int32 // counts down to the transaction that ends its session
}

// restorableSession outlives a restore, as the sessions in a ZooKeeper snapshot do.
type restorableSession struct {
	store *restorable
	of    *memstore.Store
	inner controller.Session
}

func (r *restorable) NewSession(context.Context, time.Duration) (controller.Session, error) {
	return &restorableSession{store: r}, nil
}

func (s *restorableSession) now() controller.Session {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if s.of != s.store.present {
		s.of = s.store.present
		s.inner, _ = s.of.NewSession(context.Background(), time.Second) // It is never closed while it is the present one.
	}
	return s.inner
}

func (s *restorableSession) Get(ctx context.Context, key string) (controller.Entry, error) {
	return s.now().Get(ctx, key)
}

func (s *restorableSession) List(ctx context.Context, dir string) ([]controller.Entry, error) {
	return s.now().List(ctx, dir)
}

func (s *restorableSession) Txn(ctx context.Context, ops ...controller.Op) (int64, error) {
	if s.store.failIn.Add(-1) == 0 {
		return 0, controller.ErrSessionEnded
	}
	return s.now().Txn(ctx, ops...)
}

func (s *restorableSession) Watch(ctx context.Context, dir string) (<-chan struct{}, error) {
	return s.now().Watch(ctx, dir)
}

func (s *restorableSession) Confirmed() bool                 { return s.now().Confirmed() }
func (s *restorableSession) Close(ctx context.Context) error { return s.now().Close(ctx) }

// backUp returns what restores the given directories of keys.
func (r *restorable) backUp(dirs ...string) (restore func()) {
	t := r.t
	var entries []controller.Entry
	for _, dir := range dirs {
		listed, err := (&restorableSession{store: r}).List(t.Context(), dir)
		require.NoError(t, err)
		entries = append(entries, listed...)
	}
	slices.SortFunc(entries, func(a, b controller.Entry) int { return cmp.Compare(a.Version, b.Version) })
	return func() {
		restored := memstore.New()
		session, err := restored.NewSession(t.Context(), time.Second)
		require.NoError(t, err)
		for rest, version := entries, int64(0); len(rest) > 0; {
			ops := []controller.Op{{Kind: controller.OpPut, Key: "test/padding"}}
			for ; len(rest) > 0 && rest[0].Version == version+1; rest = rest[1:] {
				ops = append(ops, controller.Op{Kind: controller.OpPut, Key: rest[0].Key, Value: rest[0].Value})
			}
			version, err = session.Txn(t.Context(), ops...)
			require.NoError(t, err)
		}
		r.mu.Lock()
		lost := r.present
		r.present = restored
		r.mu.Unlock()
		require.NoError(t, lost.Close())
	}
}

func lastingKeys() []string { return []string{"cluster", "nodes", "topics", "partitions", "deleted"} }

func onRestorable(t *testing.T, nodes int, run func(*testing.T, *replogtest.Cluster, *restorable)) {
	synctest.Test(t, func(t *testing.T) {
		store := &restorable{t: t, present: memstore.New()}
		run(t, replogtest.NewCluster(t, replogtest.Config{Nodes: nodes, Configure: func(cfg *replog.Config) { cfg.Store = store }}), store)
	})
}

func (r *restorable) recover(c *replogtest.Cluster, id replog.NodeID) error {
	return replog.RecoverStore(r.t.Context(), replog.Config{Dirs: []string{"data"}, Storage: c.Storage(id), Store: r, Logger: slog.New(slog.DiscardHandler)})
}

func requireStopsBehind(t *testing.T, node *replog.Node) {
	t.Helper()
	select {
	case <-node.Done():
	case <-time.After(time.Minute):
	}
	require.ErrorIs(t, node.Err(), replog.ErrStoreBehind, "node %d", node.ID())
}

func TestNodesStopOnARestoredStoreHoweverFarAStaleNodeHasTakenIt(t *testing.T) {
	for _, staleRuns := range []int{0, 1, 20} {
		onRestorable(t, 3, func(t *testing.T, c *replogtest.Cluster, store *restorable) {
			createOn(t, c, "orders", replog.TopicConfig{}, 1, 2, 3)
			want := send(t, c.Client(), "orders", "old")
			restore := store.backUp(lastingKeys()...)
			c.Kill(1)
			want = append(want, send(t, c.Client(), "orders", "acknowledged")...)
			time.Sleep(time.Second) // An acknowledgement does not wait for the nodes to save the change of leader.
			c.Blackout(2, 3)
			restore()

			for range staleRuns { // It is in the backup's ISR, and uses the lost epochs and versions again.
				c.Restart(1)
				require.Equal(t, replog.NodeID(1), c.Leader("orders", 0))
				c.Stop(1)
			}
			c.Restart(1)
			for _, id := range []replog.NodeID{2, 3} {
				require.NoError(t, c.Start(id))
				requireStopsBehind(t, c.Node(id))
			}

			require.ErrorContains(t, store.recover(c, 2), "nodes [1] are running")
			c.Stop(1)
			require.NoError(t, store.recover(c, 2))
			require.NoError(t, c.Start(3))
			requireStopsBehind(t, c.Node(3))
			for _, id := range threeNodes() {
				require.NoError(t, store.recover(c, id))
			}
			for _, id := range threeNodes() {
				c.Restart(id)
			}
			c.WaitISR("orders", 0, threeNodes()...)
			want = append(want, send(t, c.Client(), "orders", "new")...)
			requireServedBy(t, c, "orders", 1, want)
		})
	}
}

func TestRunningNodesStopWhenTheirSessionsAreRestoredWithTheStore(t *testing.T) {
	onRestorable(t, 3, func(t *testing.T, c *replogtest.Cluster, store *restorable) {
		time.Sleep(time.Second)
		restore := store.backUp(append(lastingKeys(), "live")...)
		createTopic(t, c, "orders", replog.TopicConfig{})
		time.Sleep(time.Second)
		nodes := []*replog.Node{c.Node(1), c.Node(2), c.Node(3)}
		restore()
		require.Error(t, c.Client().CreateTopic(within(t, time.Minute), "another", replog.TopicConfig{}))
		for _, node := range nodes {
			requireStopsBehind(t, node)
		}
	})
}

func TestNodeRunsAfterMoreControllersThanTheHistoryHolds(t *testing.T) {
	onRestorable(t, 2, func(t *testing.T, c *replogtest.Cluster, _ *restorable) {
		c.Stop(2)
		for range 260 {
			c.Stop(1)
			c.Restart(1)
		}
		c.Restart(2)
	})
}

func TestRecoverStoreBringsBackWhatHappenedSinceTheBackup(t *testing.T) {
	for name, order := range map[string][]replog.NodeID{"stale first": {1, 2, 3, 4}, "stale last": {4, 3, 2, 1}, "at once": nil} {
		for backup, kept := range map[string][]string{"old": lastingKeys(), "empty": nil} {
			t.Run(fmt.Sprint(name, ", ", backup), func(t *testing.T) {
				onRestorable(t, 4, func(t *testing.T, c *replogtest.Cluster, store *restorable) {
					client, all := c.Client(), []replog.NodeID{1, 2, 3, 4}
					for _, topic := range []string{"altered", "recreated", "deleted"} {
						createOn(t, c, topic, replog.TopicConfig{Retention: time.Hour}, 1, 2, 3)
						send(t, client, topic, "old")
					}
					createOn(t, c, "moved", replog.TopicConfig{ReplicationFactor: 1}, 2)
					restore := store.backUp(kept...)

					require.NoError(t, client.AlterTopic(t.Context(), "altered", replog.TopicConfig{Retention: 2 * time.Hour}))
					createOn(t, c, "short-lived", replog.TopicConfig{}, 1, 2, 3)
					c.Stop(1)
					require.NoError(t, client.AlterTopic(t.Context(), "altered", replog.TopicConfig{Retention: replog.Forever}))
					for _, topic := range []string{"recreated", "deleted", "short-lived"} {
						require.NoError(t, client.DeleteTopic(t.Context(), topic))
					}
					createOn(t, c, "recreated", replog.TopicConfig{ReplicationFactor: 1}, 4)
					require.NoError(t, client.CreateTopicOn(t.Context(), "created", replog.TopicConfig{Partitions: 2, ReplicationFactor: 2}, [][]replog.NodeID{{2, 3}, {4, 3}}))
					require.NoError(t, client.Reassign(t.Context(), map[replog.TopicPartition][]replog.NodeID{{Topic: "moved"}: {4}}, replog.MoveOptions{}))
					moveWait(t, c)
					want := map[string][]string{"altered": {"old"}}
					for _, topic := range []string{"altered", "recreated", "created", "moved"} {
						want[topic] = append(want[topic], send(t, client, topic, "new")...)
					}
					c.Blackout(2, 3, 4)
					restore()

					for _, id := range order {
						require.NoError(t, store.recover(c, id))
					}
					if order == nil {
						var wg sync.WaitGroup
						errs := make([]error, len(all))
						for i, id := range all {
							wg.Go(func() { errs[i] = store.recover(c, id) })
						}
						wg.Wait()
						require.NoError(t, errors.Join(errs...))
					}
					for _, id := range all {
						c.Restart(id)
					}

					// The client still has the lost metadata in its cache.
					require.Equal(t, []string{"altered", "created", "moved", "recreated"}, topicNames(t, client))
					for topic, values := range want {
						values = append(values, send(t, client, topic, "after")...)
						require.Equal(t, values, readAll(t, client, topic), topic)
					}
					require.Equal(t, replog.Forever, describeTopic(t, client, "altered").Config.Retention)
					require.ElementsMatch(t, []replog.NodeID{4, 3}, describePartition(t, c, "created", 1).Replicas)
					c.WaitISR("created", 1, 3, 4)
				})
			})
		}
	}
}

func TestRecoveredPartitionWaitsForEveryReplicaOrItsReplacement(t *testing.T) {
	onRestorable(t, 3, func(t *testing.T, c *replogtest.Cluster, store *restorable) {
		createOn(t, c, "orders", replog.TopicConfig{}, 1, 2, 3)
		restore := store.backUp(lastingKeys()...)
		c.Stop(1)
		want := send(t, c.Client(), "orders", "acknowledged")
		c.Blackout(2, 3)
		c.Wipe(3)
		restore()
		for _, id := range []replog.NodeID{1, 2} {
			require.NoError(t, store.recover(c, id))
		}
		c.Restart(1)
		c.Restart(2)
		time.Sleep(time.Minute)
		require.Equal(t, replog.NoNode, describePartition(t, c, "orders", 0).Leader)
		c.Restart(3)
		c.WaitISR("orders", 0, threeNodes()...)
		require.Equal(t, want, readAll(t, c.Client(), "orders"))
	})
}

func TestNodeStaysRefusedUntilARecoveryIsComplete(t *testing.T) {
	onRestorable(t, 1, func(t *testing.T, c *replogtest.Cluster, store *restorable) {
		restore := store.backUp(lastingKeys()...)
		createTopic(t, c, "orders", replog.TopicConfig{})
		want := send(t, c.Client(), "orders", "kept")
		c.Stop(1)
		restore()
		failures := int32(0)
		for store.failIn.Store(1); store.recover(c, 1) != nil; store.failIn.Store(failures + 1) {
			failures++
			require.NoError(t, c.Start(1))
			requireStopsBehind(t, c.Node(1))
		}
		require.Greater(t, failures, int32(1))
		store.failIn.Store(0)
		c.Restart(1)
		require.Equal(t, want, readAll(t, c.Client(), "orders"))
	})
}

func TestRecoverStoreLeavesAnotherClustersStoreAlone(t *testing.T) {
	onRestorable(t, 1, func(t *testing.T, c *replogtest.Cluster, store *restorable) {
		other := replogtest.NewCluster(t, replogtest.Config{Nodes: 1})
		other.Stop(1)
		require.ErrorIs(t, store.recover(other, 1), replog.ErrWrongCluster)
		require.ErrorIs(t, replog.RecoverStore(t.Context(), replog.Config{Dirs: []string{"data"}, Storage: other.Storage(1)}), replog.ErrInvalidConfig)
		createTopic(t, c, "orders", replog.TopicConfig{})
	})
}

// ZooKeeper's versions leap whenever it elects a leader, so those after a restore soon pass the lost ones.
func TestRecoverStoreLearnsNothingFromWhatTheRestoredStoreToldANode(t *testing.T) {
	for _, order := range [][]replog.NodeID{{1, 2, 3}, {3, 2, 1}} {
		onRestorable(t, 3, func(t *testing.T, c *replogtest.Cluster, store *restorable) {
			client := c.Client()
			createOn(t, c, "altered", replog.TopicConfig{Retention: time.Hour}, 1, 2, 3)
			createOn(t, c, "recreated", replog.TopicConfig{}, 1, 2, 3)
			restore := store.backUp(lastingKeys()...)
			require.NoError(t, client.AlterTopic(t.Context(), "altered", replog.TopicConfig{Retention: replog.Forever}))
			require.NoError(t, client.DeleteTopic(t.Context(), "recreated"))
			createOn(t, c, "recreated", replog.TopicConfig{}, 1, 2, 3)
			want := send(t, client, "recreated", "acknowledged")
			c.Blackout(1, 2, 3)
			c.Wipe(1)
			restore()
			for range 100 {
				_, err := (&restorableSession{store: store}).Txn(t.Context(), controller.Op{Kind: controller.OpPut, Key: "test/padding"})
				require.NoError(t, err)
			}
			c.Restart(1)
			c.Stop(1)

			for _, id := range order {
				require.NoError(t, store.recover(c, id))
			}
			for _, id := range threeNodes() {
				c.Restart(id)
			}
			require.Equal(t, replog.Forever, describeTopic(t, client, "altered").Config.Retention)
			c.WaitISR("recreated", 0, threeNodes()...)
			require.Equal(t, want, readAll(t, client, "recreated"))
		})
	}
}

func TestRecoverStoreLetsNoWipedReplicaOutrankACorruptOne(t *testing.T) {
	onRestorable(t, 2, func(t *testing.T, c *replogtest.Cluster, store *restorable) {
		restore := store.backUp()
		createOn(t, c, "orders", replog.TopicConfig{}, 1, 2)
		want := send(t, c.Client(), "orders", "intact")
		send(t, c.Client(), "orders", "damaged")
		mark := fmt.Sprintf("data/%s-0/%020d.corrupt", describeTopic(t, c.Client(), "orders").ID, 1)
		c.Blackout(1, 2)
		c.Wipe(2)
		f, err := c.Storage(1).Create(mark)
		require.NoError(t, err)
		require.NoError(t, f.Close())
		restore()

		require.NoError(t, store.recover(c, 1))
		c.Restart(1)
		c.Restart(2)
		time.Sleep(time.Minute)
		require.Equal(t, replog.NoNode, describePartition(t, c, "orders", 0).Leader)
		_, err = c.Client().ForceElection(t.Context(), replog.TopicPartition{Topic: "orders"})
		require.NoError(t, err)
		c.WaitISR("orders", 0, 1, 2)
		require.Equal(t, want, readAll(t, c.Client(), "orders"))
	})
}

// Of a log's copies in two directories, a node takes the one with the higher partition epoch.
func TestPartitionEpochsRiseThroughASecondRecovery(t *testing.T) {
	onRestorable(t, 1, func(t *testing.T, c *replogtest.Cluster, store *restorable) {
		restore := store.backUp()
		createTopic(t, c, "orders", replog.TopicConfig{})
		var last int32
		for range 2 {
			c.Stop(1)
			restore()
			require.NoError(t, store.recover(c, 1))
			c.Restart(1)
			c.Leader("orders", 0)
			image, _ := c.Node(1).Broker().Metadata()
			epoch := image.Topic("orders").Partitions[0].Epoch
			require.Greater(t, epoch, last)
			last = epoch
		}
	})
}
