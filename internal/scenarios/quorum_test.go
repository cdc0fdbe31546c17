package scenarios_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/fsio"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replogtest"
)

func quorumOf(t *testing.T, c *replogtest.Cluster) replog.QuorumInfo {
	t.Helper()
	info, err := c.Client().DescribeQuorum(t.Context())
	require.NoError(t, err)
	return info
}

func quorumRecover(t *testing.T, c *replogtest.Cluster, id replog.NodeID) (replog.QuorumRecovery, error) {
	return replog.RecoverQuorum(t.Context(), replog.Config{Dirs: []string{"data"}, Storage: c.Storage(id), Logger: slog.New(slog.DiscardHandler)})
}

// quorumOfOne has only node 1 in Voters.
func quorumOfOne(cfg *replog.Config) {
	cfg.Voters = map[replog.NodeID]string{1: cfg.Voters[1]}
}

func TestOneNodeGrowsToThreeUnderContinuousWrites(t *testing.T) {
	onCluster(t, replogtest.Config{Quorum: true, Configure: quorumOfOne}, func(t *testing.T, c *replogtest.Cluster) {
		require.NoError(t, c.Client().CreateTopicOn(t.Context(), "orders", replog.TopicConfig{ReplicationFactor: 1}, [][]replog.NodeID{{1}}))
		p, stop, failure := newProducer(t, c.Client(), replog.ProducerConfig{}), make(chan struct{}), make(chan error, 1)
		var sent []string
		go func() {
			defer close(failure)
			for {
				sent = append(sent, fmt.Sprint(len(sent)))
				if _, err := p.Send(t.Context(), message("orders", sent[len(sent)-1])); err != nil {
					failure <- err
					return
				}
				select {
				case <-stop:
					return
				case <-time.After(5 * time.Millisecond):
				}
			}
		}()
		for _, step := range []func() error{
			func() error { return c.Client().AddVoter(t.Context(), 2) },
			func() error { return c.Node(3).Client().AddVoter(t.Context(), 3) },
			func() error { return c.Client().SetReplicationFactor(t.Context(), "orders", 3, replog.MoveOptions{}) },
			func() error { return c.Client().WaitMoves(t.Context()) },
		} {
			time.Sleep(50 * time.Millisecond)
			require.NoError(t, step())
		}
		require.Equal(t, []replog.NodeID{1, 2, 3}, quorumOf(t, c).Voters)
		c.Kill(1)
		time.Sleep(200 * time.Millisecond)
		close(stop)
		require.NoError(t, <-failure)
		require.Equal(t, sent, readAll(t, c.Client(), "orders"))
		require.Equal(t, []replog.NodeID{1}, quorumOf(t, c).Unreachable)
	})
}

func TestVoterChangesAreRefusedByName(t *testing.T) {
	onCluster(t, replogtest.Config{Quorum: true, Configure: quorumOfOne}, func(t *testing.T, c *replogtest.Cluster) {
		c.Stop(3)
		for want, err := range map[string]error{
			"node 3 is not running":    c.Client().AddVoter(t.Context(), 3),
			"node 9 is not running":    c.Client().AddVoter(t.Context(), 9),
			"IDs start at 1":           c.Client().AddVoter(t.Context(), 0),
			"not one of the voters":    c.Client().RemoveVoter(t.Context(), 2),
			"node 1 is the last voter": c.Client().RemoveVoter(t.Context(), 1),
		} {
			require.ErrorIs(t, err, replog.ErrInvalidConfig)
			require.ErrorContains(t, err, want)
		}
		c.Kill(1)
		require.ErrorContains(t, c.Client().AddVoter(within(t, 10*time.Second), 2), "a majority of voters [1]")
	})
	onCluster(t, replogtest.Config{Nodes: 1}, func(t *testing.T, c *replogtest.Cluster) {
		require.ErrorContains(t, c.Client().AddVoter(t.Context(), 1), "has no voters")
	})
}

func TestARemovedLeaderStaysOutAlthoughVotersListsIt(t *testing.T) {
	onCluster(t, replogtest.Config{Quorum: true}, func(t *testing.T, c *replogtest.Cluster) {
		leader := quorumOf(t, c).Leader
		for range 2 {
			require.NoError(t, c.Client().RemoveVoter(t.Context(), leader))
		}
		c.Stop(leader)
		c.Restart(leader)
		require.Equal(t, []replog.NodeID{leader}, quorumOf(t, c).Removed)
		require.Len(t, quorumOf(t, c).Voters, 2)
	})
}

func TestAWipedVoterWaitsForAMajorityWithData(t *testing.T) {
	onCluster(t, replogtest.Config{Quorum: true}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "orders", replog.TopicConfig{})
		sent := send(t, c.Client(), "orders", numbered("a", 3)...)
		c.Kill(1)
		c.Kill(2)
		// While voter 3 still names a leader, a blank voter joins that quorum without a vote.
		time.Sleep(5 * time.Second)
		c.Wipe(1)
		c.Restart(1)
		require.ErrorContains(t, c.Node(1).Ready(within(t, 20*time.Second)), "voter 1 is blank")
		c.Restart(2)
		require.NoError(t, c.Node(1).Ready(within(t, time.Minute)))
		require.Equal(t, sent, readAll(t, c.Client(), "orders"))
	})
}

func TestRecoveryBringsBackEveryRecordThatTheSurvivorHolds(t *testing.T) {
	for _, copyOfMetadata := range []string{"current", "out of date"} {
		t.Run(copyOfMetadata, func(t *testing.T) {
			onCluster(t, replogtest.Config{Quorum: true}, func(t *testing.T, c *replogtest.Cluster) {
				require.NoError(t, c.Client().CreateTopicOn(t.Context(), "orders", replog.TopicConfig{}, [][]replog.NodeID{{1, 2, 3}}))
				sent := send(t, c.Client(), "orders", numbered("a", 3)...)
				var restore func()
				if copyOfMetadata == "out of date" {
					restore, sent = quorumFallsBehind(t, c), append(sent, "slow")
				}
				sent = append(sent, send(t, c.Client(), "orders", numbered("b", 3)...)...)
				before := describePartition(t, c, "orders", 0)
				_, err := quorumRecover(t, c, 3)
				require.ErrorIs(t, err, log.ErrLocked)
				time.Sleep(time.Second) // A majority is enough, so node 3 may not have had every entry yet.
				for _, id := range []replog.NodeID{3, 1, 2} {
					c.Kill(id)
				}
				c.Wipe(1)
				c.Wipe(2)
				if restore != nil {
					restore()
				}

				done, err := quorumRecover(t, c, 3)
				require.NoError(t, err)
				require.Contains(t, done.Warning, "may be lost")
				require.Equal(t, []replog.NodeID{1, 2}, done.FormerVoters)
				for _, id := range []replog.NodeID{3, 1, 2} {
					c.Restart(id)
				}
				sent = append(sent, send(t, c.Client(), "orders", "after")...)
				require.Equal(t, sent, readAll(t, c.Client(), "orders"))
				require.Greater(t, describePartition(t, c, "orders", 0).LeaderEpoch, before.LeaderEpoch)
				eventually(t, "three voters", func() bool { return len(quorumOf(t, c).Voters) == 3 })
				require.Empty(t, done.Unknown)
				if restore == nil {
					require.Empty(t, done.Doubtful)
				} else {
					require.Equal(t, []replog.TopicPartition{{Topic: "late"}, {Topic: "orders"}}, done.Doubtful)
					require.Equal(t, []string{"x"}, readAll(t, c.Client(), "late"))
				}
			})
		})
	}
}

// quorumFallsBehind returns a function that gives node 3 the metadata of a time when it was outside
// the ISR, before a change of leader and before the creation of a topic that it holds records of.
func quorumFallsBehind(t *testing.T, c *replogtest.Cluster) (restore func()) {
	const name = "data/quorum/log"
	inSync := func(n int) func() bool {
		return func() bool { return len(describePartition(t, c, "orders", 0).ISR) == n }
	}
	eventually(t, "a full ISR", inSync(3))
	caughtUp := make(chan struct{})
	c.Storage(3).Intercept(func(op log.Op, name string) error {
		if op == log.OpSync && !strings.Contains(name, "quorum") {
			<-caughtUp
		}
		return nil
	})
	send(t, c.Client(), "orders", "slow")
	eventually(t, "node 3 to leave the ISR", inSync(2))
	time.Sleep(100 * time.Millisecond)
	old, err := fsio.ReadFile(c.Storage(3), name)
	require.NoError(t, err)
	close(caughtUp)
	eventually(t, "a full ISR", inSync(3))
	leader := describePartition(t, c, "orders", 0).Leader
	c.Stop(leader)
	c.Restart(leader)
	eventually(t, "a full ISR", inSync(3))
	createTopic(t, c, "late", replog.TopicConfig{})
	send(t, c.Client(), "late", "x")
	return func() { require.NoError(t, fsio.WriteFile(c.Storage(3), name, old)) }
}

func TestOldVotersCannotRejoinARecoveredClusterWithTheirData(t *testing.T) {
	onCluster(t, replogtest.Config{Quorum: true}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "orders", replog.TopicConfig{})
		held := send(t, c.Client(), "orders", numbered("a", 3)...)
		c.Kill(3)
		send(t, c.Client(), "orders", "lost")
		c.Kill(1)
		c.Kill(2)
		_, err := quorumRecover(t, c, 3)
		require.NoError(t, err)
		c.Restart(3)
		c.Cut(1, 2) // so that Restart does not wait for it to be ready
		c.Restart(1)
		<-c.Node(1).Done()
		require.ErrorIs(t, c.Node(1).Err(), replog.ErrWrongCluster)
		c.Heal()

		require.NoError(t, c.Client().AlterTopic(t.Context(), "orders", replog.TopicConfig{MinInSyncReplicas: 1}))
		held = append(held, send(t, c.Client(), "orders", "alone")...)
		require.Equal(t, held, readAll(t, c.Client(), "orders"))
	})
}

func TestRecoveryPrefersALongerLogOnANodeThatIsNoVoter(t *testing.T) {
	cfg := replogtest.Config{Nodes: 4, Quorum: true, Configure: func(cfg *replog.Config) { delete(cfg.Voters, 4) }}
	onCluster(t, cfg, func(t *testing.T, c *replogtest.Cluster) {
		require.NoError(t, c.Client().CreateTopicOn(t.Context(), "orders", replog.TopicConfig{}, [][]replog.NodeID{{1, 3, 4}}))
		require.NoError(t, c.Client().CreateTopicOn(t.Context(), "gone", replog.TopicConfig{ReplicationFactor: 2}, [][]replog.NodeID{{1, 2}}))
		sent := send(t, c.Client(), "orders", "a")
		time.Sleep(time.Second)
		c.Kill(3)
		sent = append(sent, send(t, c.Client(), "orders", "b")...)
		for _, id := range []replog.NodeID{4, 1, 2} {
			c.Kill(id)
		}
		done, err := quorumRecover(t, c, 3)
		require.NoError(t, err)
		require.Equal(t, []replog.TopicPartition{{Topic: "gone"}}, done.Elsewhere)
		c.Restart(3)
		c.Restart(4)
		sent = append(sent, send(t, c.Client(), "orders", "c")...)
		require.Equal(t, sent, readAll(t, c.Client(), "orders"))
	})
}
