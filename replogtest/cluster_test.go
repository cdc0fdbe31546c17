package replogtest_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"runtime"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/fsio"
	"github.com/replog/replog/replogtest"
)

// fixture is a cluster of three with one record in the topic "orders".
type fixture struct {
	*replogtest.Cluster
	t                *testing.T
	leader, follower replog.NodeID
	sent             int64
}

// everywhere runs a test on both stores, inside a bubble and outside. A bubble fails by itself if a
// goroutine outlives it.
func everywhere(t *testing.T, test func(t *testing.T, f *fixture)) {
	for _, quorum := range []bool{false, true} {
		run := func(t *testing.T, configure func(*replog.Config)) {
			f := &fixture{t: t, Cluster: replogtest.NewCluster(t, replogtest.Config{Quorum: quorum, Configure: configure})}
			require.NoError(t, f.Client().CreateTopic(t.Context(), "orders", replog.TopicConfig{}))
			f.leader = f.Leader("orders", 0)
			f.follower = f.leader%3 + 1
			f.send()
			test(t, f)
			f.Heal()
			f.WaitISR("orders", 0, 3, 1, 2)
			f.send()
		}
		t.Run(fmt.Sprint("in a bubble, quorum ", quorum), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { run(t, nil) })
		})
		t.Run(fmt.Sprint("in real time, quorum ", quorum), func(t *testing.T) {
			t.Parallel()
			pprof.Do(t.Context(), pprof.Labels("cluster", t.Name()), func(context.Context) {
				t.Cleanup(func() { requireNoGoroutines(t) })
				run(t, func(cfg *replog.Config) {
					cfg.SessionTimeout, cfg.ReplicaLagTime = 500*time.Millisecond, 500*time.Millisecond
				})
			})
		})
	}
}

// requireNoGoroutines looks for those that have inherited the test's label. One that has been
// joined may still take a moment to leave the list.
func requireNoGoroutines(t *testing.T) {
	var dump bytes.Buffer
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); runtime.Gosched() {
		dump.Reset()
		require.NoError(t, pprof.Lookup("goroutine").WriteTo(&dump, 1))
		if !strings.Contains(dump.String(), fmt.Sprintf("%q", t.Name())) {
			return
		}
	}
	t.Errorf("goroutines outlived the cluster:\n%s", &dump)
}

// send also shows that no record has been lost.
func (f *fixture) send() {
	f.t.Helper()
	producer, err := f.Client().NewProducer(replog.ProducerConfig{})
	require.NoError(f.t, err)
	at, err := producer.Send(f.t.Context(), replog.Message{Topic: "orders"})
	require.NoError(f.t, err)
	require.Equal(f.t, f.sent, at.Offset)
	f.sent++
}

func (f *fixture) waitISRWithout(id replog.NodeID) {
	f.t.Helper()
	f.WaitISR("orders", 0, id%3+1, (id+1)%3+1)
}

func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func TestStoppedNodeIsReplacedAndReturns(t *testing.T) {
	for name, stop := range map[string]func(*fixture, replog.NodeID){"Stop": (*fixture).Stop, "Kill": (*fixture).Kill, "PowerOff": (*fixture).PowerOff} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			everywhere(t, func(t *testing.T, f *fixture) {
				node := f.Node(f.leader)
				stop(f, f.leader)
				stop(f, f.leader)
				<-node.Done()
				require.NotEqual(t, f.leader, f.Leader("orders", 0))
				require.NotEqual(t, f.leader, f.Controller())
				f.send()
				f.Restart(f.leader)
				require.NotSame(t, node, f.Node(f.leader))
				image, _ := f.Node(f.leader).Broker().Metadata()
				require.NotNil(t, image.Topic("orders"), "Restart waits until the node is ready")
			})
		})
	}
}

func TestWipedNodeIsEmptyAndIsFilledAgain(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		f.Stop(f.leader)
		f.Wipe(f.leader)
		_, err := f.Storage(f.leader).List("data")
		require.ErrorIs(t, err, fs.ErrNotExist)
		f.Restart(f.leader)
	})
}

func TestIsolatedNodeLosesItsOfficesButKeepsRunning(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		controller := f.Controller()
		f.Isolate(controller)
		require.NotEqual(t, controller, f.Controller())
		f.waitISRWithout(controller)
		require.False(t, f.Node(controller).Broker().Confirmed())
		require.NoError(t, f.Node(controller).Err())
	})
}

func TestCutFollowerLeavesTheISR(t *testing.T) {
	everywhere(t, func(_ *testing.T, f *fixture) {
		if f.follower == f.Controller() { // so that only this follower's fetches are cut
			f.follower = f.follower%3 + 1
		}
		f.Cut(f.follower, f.leader)
		f.send()
		f.waitISRWithout(f.follower)
	})
}

func TestExpiredSessionMovesLeadership(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		f.ExpireSession(f.leader)
		info, err := f.Client().DescribeTopic(t.Context(), "orders")
		require.NoError(t, err)
		require.Greater(t, info.Partitions[0].LeaderEpoch, int32(1))
	})
}

func TestIsolatedClientReachesNobodyAndOneWithoutRepliesStillActs(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		isolated, deaf := f.NewClient(), f.NewClient()
		f.IsolateClient(isolated)
		f.DropReplies(deaf)
		require.ErrorIs(t, isolated.CreateTopic(briefly(t), "isolated", replog.TopicConfig{}), context.DeadlineExceeded)
		created := make(chan error, 1)
		go func() { created <- deaf.CreateTopic(t.Context(), "deaf", replog.TopicConfig{}) }()
		f.Leader("deaf", 0)
		names, err := f.Client().ListTopics(t.Context())
		require.NoError(t, err)
		require.Equal(t, []string{"deaf", "orders"}, names)
		require.Empty(t, created)

		f.Heal()
		require.NoError(t, <-created)
		_, err = isolated.ListTopics(t.Context())
		require.NoError(t, err)
	})
}

func TestKillKeepsUnsyncedBytesAndPowerOffMayNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := replogtest.NewCluster(t, replogtest.Config{Nodes: 1})
		losses := func(fault func(replog.NodeID)) (n int) {
			for i := range 50 {
				name := fmt.Sprint("unsynced", i)
				file, err := c.Storage(1).Create(name)
				require.NoError(t, err)
				_, err = file.WriteAt([]byte("text"), 0)
				require.NoError(t, err)
				fault(1)
				if data, _ := fsio.ReadFile(c.Storage(1), name); string(data) != "text" {
					n++
				}
			}
			return n
		}
		require.Zero(t, losses(c.Kill))
		require.NotZero(t, losses(c.PowerOff))
	})
}

func TestRestartDoesNotWaitForAQuorumThatCannotForm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Nodes 4 and 5 make a majority of the machines, but have no vote.
		c := replogtest.NewCluster(t, replogtest.Config{Nodes: 5, Quorum: true, Configure: func(cfg *replog.Config) {
			delete(cfg.Voters, 4)
			delete(cfg.Voters, 5)
		}})
		c.Kill(1)
		c.Kill(2)
		require.NoError(t, c.Node(3).Close())
		c.Restart(3)
		require.False(t, c.Node(3).Broker().Confirmed())
		c.Restart(2)
		require.True(t, c.Node(2).Broker().Confirmed())
	})
}

func TestConfigShapesTheCluster(t *testing.T) {
	for _, nodes := range []int{1, 2, 5} {
		for _, quorum := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				c := replogtest.NewCluster(t, replogtest.Config{Nodes: nodes, Quorum: quorum, Racks: []string{"east"}, Configure: func(cfg *replog.Config) {
					cfg.TopicDefaults = replog.TopicConfig{Partitions: 2}
				}})
				cluster, err := c.Client().DescribeCluster(t.Context())
				require.NoError(t, err)
				require.Len(t, cluster.Nodes, nodes)
				require.Equal(t, "east", cluster.Nodes[0].Rack)
				require.NoError(t, c.Client().CreateTopic(t.Context(), "orders", replog.TopicConfig{}))
				topic, err := c.Client().DescribeTopic(t.Context(), "orders")
				require.NoError(t, err)
				require.Len(t, topic.Partitions[1].ISR, min(3, nodes))
			})
		}
	}
}

// witness is a test whose failure ends only the goroutine that causes it.
type witness struct {
	testing.TB
	failure string
}

func (w *witness) Fatalf(format string, args ...any) {
	w.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestMisuseAndVainWaitsFailTheTestWithWhatWasSeen(t *testing.T) {
	for says, misuse := range map[string]func(*replogtest.Cluster){
		"there is no node 4":          func(c *replogtest.Cluster) { c.Kill(4) },
		"node 1 is not running":       func(c *replogtest.Cluster) { c.Kill(1); c.Node(1) },
		"running already":             func(c *replogtest.Cluster) { c.Restart(1) },
		"must be stopped":             func(c *replogtest.Cluster) { c.Wipe(1) },
		"not from this cluster":       func(c *replogtest.Cluster) { c.DropReplies(c.Node(1).Client()) },
		"orders-1: unknown topic":     func(c *replogtest.Cluster) { c.Leader("orders", 1) },
		"to be [1]: the partition is": func(c *replogtest.Cluster) { c.WaitISR("orders", 0, 1) },
		"a controller: no node":       func(c *replogtest.Cluster) { c.Kill(1); c.Kill(2); c.Isolate(3); c.Controller() },
	} {
		synctest.Test(t, func(t *testing.T) {
			w, ended := &witness{TB: t}, make(chan struct{})
			c := replogtest.NewCluster(w, replogtest.Config{})
			require.NoError(t, c.Client().CreateTopic(t.Context(), "orders", replog.TopicConfig{}))
			go func() {
				defer close(ended)
				misuse(c)
			}()
			<-ended
			require.Contains(t, w.failure, says)
		})
	}
}
