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

// unsettle applies one random fault or repair, and keeps track of which nodes are down.
func unsettle(c *replogtest.Cluster, random *rand.Rand, down map[replog.NodeID]bool) {
	id := replog.NodeID(1 + random.IntN(3))
	switch action := random.IntN(7); {
	case down[id]:
		c.Restart(id)
		down[id] = false
	case action < 3:
		[]func(replog.NodeID){c.Stop, c.Kill, c.PowerOff}[action](id)
		down[id] = true
	case action == 3:
		c.Isolate(id)
	case action == 4:
		c.Cut(id, id%3+1)
	default:
		c.Heal()
	}
}

func TestChangesToTopicsUnderRandomFaultsAreKeptAndTheClusterHeals(t *testing.T) {
	for seed := range uint64(3) {
		onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
			random, down := rand.New(rand.NewPCG(seed, 0)), map[replog.NodeID]bool{}
			kept := map[string]bool{} // the topics whose fate is known
			for i := range 15 {
				unsettle(c, random, down)
				ctx, name := within(t, time.Duration(random.IntN(4000))*time.Millisecond), fmt.Sprint("topic", i)
				if err := c.Client().CreateTopic(ctx, name, replog.TopicConfig{Partitions: 2}); err == nil || replog.IsRetriable(err) {
					kept[name] = err == nil
				}
				if doomed := fmt.Sprint("topic", i-3); kept[doomed] && i%2 == 0 {
					delete(kept, doomed)
					if err := c.Client().DeleteTopic(ctx, doomed); err == nil || replog.IsRetriable(err) {
						kept[doomed] = err != nil
					}
				}
			}
			c.Heal()
			for id, isDown := range down {
				if isDown {
					c.Restart(id)
				}
			}
			time.Sleep(time.Second)
			for name, want := range kept {
				_, err := c.Client().DescribeTopic(t.Context(), name)
				if require.Equal(t, want, err == nil, "seed %d, %s: %v", seed, name, err); want {
					c.WaitISR(name, 0, threeNodes()...)
					require.Equal(t, send(t, c.Client(), name, name), readAll(t, c.Client(), name))
				}
			}
		})
	}
}
