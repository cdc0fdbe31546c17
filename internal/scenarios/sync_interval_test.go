package scenarios_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
)

// onSeveralSeeds repeats a scenario, since any one power loss may happen to spare what was not synced.
func onSeveralSeeds(t *testing.T, run scenario) {
	t.Helper()
	for seed := uint64(1); seed <= 3; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { onBothStores(t, replogtest.Config{Seed: seed}, run) })
	}
}

func TestBlackoutAfterTheSyncIntervalLosesNoAcknowledgedRecord(t *testing.T) {
	const interval = 100 * time.Millisecond // far below that of checkpoints, which also sync
	onSeveralSeeds(t, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{SyncInterval: interval})
		var want []string
		for _, prefix := range []string{"a", "b"} {
			want = append(want, send(t, c.Client(), "t", numbered(prefix, 10)...)...)
			time.Sleep(interval)
			synctest.Wait()
		}
		c.Blackout()
		for _, id := range nodes {
			c.Restart(id)
		}
		c.WaitISR("t", 0, nodes...)
		require.Equal(t, want, readAll(t, c.Client(), "t"))
	})
}

func TestPowerLossWithinTheSyncIntervalLosesNothingIfOneInSyncReplicaIsSpared(t *testing.T) {
	for spared, role := range []string{"leader", "first follower", "last follower"} {
		t.Run(role, func(t *testing.T) {
			onSeveralSeeds(t, func(t *testing.T, c *replogtest.Cluster) {
				nodes := createTopic(t, c, "t", replog.TopicConfig{SyncInterval: time.Hour})
				c.WaitISR("t", 0, nodes...)
				want := send(t, c.Client(), "t", numbered("a", 10)...)
				struck := without(nodes, nodes[spared])
				c.Blackout(struck...)
				for _, id := range struck {
					c.Restart(id)
				}
				c.WaitISR("t", 0, nodes...)
				require.Equal(t, want, readAll(t, c.Client(), "t"))
				for _, id := range struck {
					requireServedBy(t, c, "t", id, want)
				}
			})
		})
	}
}
