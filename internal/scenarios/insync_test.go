package scenarios_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
)

// underSteadyWrites runs work while each partition of a new topic is written with acks=all. No send
// may fail, and each partition must then hold exactly what it was sent.
func underSteadyWrites(t *testing.T, c *replogtest.Cluster, work func()) {
	const partitions = 4
	createTopic(t, c, "t", replog.TopicConfig{Partitions: partitions})
	p := newProducer(t, c.Client(), replog.ProducerConfig{})
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	sent := make([][]string, partitions)
	for i := range int32(partitions) {
		writers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				value := fmt.Sprint(len(sent[i]))
				_, err := p.Send(t.Context(), replog.Message{Topic: "t", Partition: &i, Value: []byte(value)})
				if !assert.NoError(t, err) {
					return
				}
				sent[i] = append(sent[i], value)
			}
		})
	}
	time.Sleep(100 * time.Millisecond)
	work()
	time.Sleep(100 * time.Millisecond)
	stop()
	writers.Wait()
	for i, want := range sent {
		require.Greater(t, len(want), 10)
		require.Equal(t, want, valuesOf(readRecords(t, c.Client(), "t", int32(i))))
	}
}

func TestEveryNodeInTurnUnderWrites(t *testing.T) {
	for name, whileDown := range map[string]func(*testing.T, *replogtest.Cluster, replog.NodeID){
		"is restarted":   func(*testing.T, *replogtest.Cluster, replog.NodeID) {},
		"gets new disks": func(_ *testing.T, c *replogtest.Cluster, id replog.NodeID) { c.Wipe(id) },
		"gets a new first disk": func(t *testing.T, c *replogtest.Cluster, id replog.NodeID) {
			require.NoError(t, c.Storage(id).Remove("a"))
		},
		"gets a new second disk": func(t *testing.T, c *replogtest.Cluster, id replog.NodeID) {
			require.NoError(t, c.Storage(id).Remove("b"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothStores(t, twoDisks(3), func(t *testing.T, c *replogtest.Cluster) {
				underSteadyWrites(t, c, func() {
					for id := replog.NodeID(1); id <= 3; id++ {
						c.Stop(id)
						whileDown(t, c, id)
						time.Sleep(200 * time.Millisecond)
						c.Restart(id)
						require.NoError(t, c.Node(id).WaitInSync(within(t, time.Minute)))
						for partition := range int32(4) {
							require.Contains(t, describePartition(t, c, "t", partition).ISR, id)
						}
					}
				})
			})
		})
	}
}

func TestWaitInSyncSaysWhatItWaitsFor(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		leader := c.Controller()%3 + 1
		follower := leader%3 + 1
		require.NoError(t, c.Client().CreateTopicOn(t.Context(), "t", replog.TopicConfig{}, [][]replog.NodeID{{leader, follower}}))
		require.NoError(t, c.Node(follower).WaitInSync(t.Context()))

		c.Cut(follower, leader)
		send(t, c.Client(), "t", "x")
		err := c.Node(follower).WaitInSync(within(t, time.Second))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, fmt.Sprintf("1 of its partitions, such as t-0, which node %d leads", leader))

		c.Heal()
		require.NoError(t, c.Node(follower).WaitInSync(within(t, time.Minute)))

		c.Isolate(follower) // Its own metadata still has it in sync.
		require.ErrorContains(t, c.Node(follower).WaitInSync(within(t, time.Second)), "waiting for fresh metadata")
	})
}
