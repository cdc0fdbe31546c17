package scenarios_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
)

func TestMovesThatAreReplacedAndCancelledAmidFaultsLoseNothing(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onCluster(t, replogtest.Config{Nodes: 5}, func(t *testing.T, c *replogtest.Cluster) {
				random := rand.New(rand.NewPCG(seed, 0))
				moveBacklog(t, c, moveNodes{1, 2, 3}, moveNodes{3, 4, 5})
				verify := moveWriter(t, c, 2, 100*time.Millisecond, 0)
				for range 12 {
					victim := replog.NodeID(1 + random.IntN(5))
					moveAtRandom(t, c, random)
					if random.IntN(2) == 0 {
						c.PowerOff(victim)
						moveAtRandom(t, c, random)
						c.Restart(victim)
					} else {
						c.Cut(victim, victim%5+1)
						time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
						c.Heal()
					}
				}
				moveTo(t, c, 0, moveNodes{1, 2, 3}, moveNodes{3, 2, 1})
				moveWait(t, c)
				c.WaitISR("orders", 0, 1, 2, 3)
				c.WaitISR("orders", 1, 1, 2, 3)
				moveAwaitDeleted(t, c, 4, 5)
				verify()
			})
		})
	}
}

func moveAtRandom(t *testing.T, c *replogtest.Cluster, random *rand.Rand) {
	three := func() (nodes moveNodes) {
		for _, i := range random.Perm(5)[:3] {
			nodes = append(nodes, replog.NodeID(i+1))
		}
		return nodes
	}
	switch random.IntN(5) {
	case 0:
		require.NoError(t, c.Client().CancelMoves(t.Context()))
	case 1:
		require.NoError(t, c.Client().Rebalance(t.Context(), replog.MoveOptions{}))
	default:
		moveTo(t, c, random.Int64N(3)*400_000, three(), three())
	}
	time.Sleep(time.Duration(random.IntN(2)*random.IntN(800)) * time.Millisecond)
}
