package scenarios_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
	"github.com/replog/replog/replogtest"
)

func compactedTopic() replog.TopicConfig {
	return replog.TopicConfig{Compact: new(true), SegmentBytes: 2048, TombstoneRetention: time.Minute}
}

// putPairs writes "key=value", or "key" for a tombstone, to topic "t", seven to a batch.
func putPairs(t *testing.T, p *replog.Producer, pairs ...string) {
	t.Helper()
	for some := range slices.Chunk(pairs, 7) {
		for _, pair := range some {
			key, value, set := strings.Cut(pair, "=")
			m := replog.Message{Topic: "t", Key: []byte(key)}
			if set {
				m.Value = []byte(value)
			}
			require.NoError(t, p.SendAsync(t.Context(), m, nil))
		}
		require.NoError(t, p.Flush(t.Context()))
	}
}

func cyclingPairs(n, keys int) []string {
	pairs := make([]string, n)
	for i := range pairs {
		pairs[i] = fmt.Sprintf("k%d=%d", i%keys, i)
	}
	return pairs
}

func pairOf(key, value []byte) string {
	if value == nil {
		return string(key)
	}
	return string(key) + "=" + string(value)
}

func retainedPairs(t *testing.T, c *replogtest.Cluster) (pairs []string) {
	t.Helper()
	for _, r := range retained(t, c.Client(), "t") {
		pairs = append(pairs, pairOf(r.Key, r.Value))
	}
	return pairs
}

func pairsOnDisk(t *testing.T, c *replogtest.Cluster, id replog.NodeID) (pairs []string) {
	t.Helper()
	for _, r := range recordsOnDisk(t, c, id, logDirOf(t, c, "t", 0)) {
		pairs = append(pairs, pairOf(r.Key, r.Value))
	}
	return pairs
}

func TestEveryReplicaOfAQuietTopicEndsWithTheLastValues(t *testing.T) {
	for _, segmentBytes := range []int64{1024, 0} {
		onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
			nodes := createTopic(t, c, "t", replog.TopicConfig{Compact: new(true), SegmentBytes: segmentBytes})
			pairs := cyclingPairs(3000, 20)
			putPairs(t, newProducer(t, c.Client(), replog.ProducerConfig{Compression: replog.Zstd}), pairs...)
			time.Sleep(time.Minute)
			for _, id := range nodes {
				require.Equal(t, pairs[2980:], pairsOnDisk(t, c, id))
			}
			records, _, err := pollValues(t, followTopic(t, c.Client(), "t"), 20)
			require.NoError(t, err)
			require.Equal(t, numbered("", 3000)[2980:], records)
		})
	}
}

func TestAKeyDeletedWhileAReplicaIsDownStaysDeleted(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", compactedTopic())
		p := newProducer(t, c.Client(), replog.ProducerConfig{})
		putPairs(t, p, "gone=1", "kept=1")
		time.Sleep(time.Minute)
		c.Kill(nodes[2])
		putPairs(t, p, "gone")
		time.Sleep(5 * time.Minute)
		leader := c.Leader("t", 0)
		c.Stop(leader) // Its successor has never heard from the absent replica.
		c.Restart(leader)
		time.Sleep(5 * time.Minute)
		require.Equal(t, []string{"kept=1", "gone"}, retainedPairs(t, c))

		c.Restart(nodes[2])
		c.WaitISR("t", 0, nodes...)
		leadWith(t, c, "t", nodes[2])
		time.Sleep(2 * time.Minute)
		for _, id := range nodes {
			require.Equal(t, []string{"kept=1"}, pairsOnDisk(t, c, id))
		}
	})
}

func TestFollowersStepOverHolesAndStillKnowARetry(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", compactedTopic())
		partition := replica.PartitionID{Topic: describeTopic(t, c.Client(), "t").ID}
		sendSame := func() int64 {
			var b log.Builder
			b.Add(log.Record{Key: []byte("k0"), Value: []byte("retried")})
			batch, err := b.Finish(nil, log.NoCompression, &log.Producer{ID: 7})
			require.NoError(t, err)
			pending, err := c.Node(c.Leader("t", 0)).Broker().Append(t.Context(), replica.AppendRequest{Partition: partition, Batch: batch})
			require.NoError(t, err)
			offset, err := pending.Wait(t.Context())
			require.NoError(t, err)
			return offset
		}
		p, pairs := newProducer(t, c.Client(), replog.ProducerConfig{}), cyclingPairs(600, 10)
		putPairs(t, p, pairs[:100]...)
		require.EqualValues(t, 100, sendSame())
		for _, wipe := range []bool{false, true} {
			follower := without(nodes, c.Leader("t", 0))[0]
			if c.Stop(follower); wipe {
				c.Wipe(follower)
			}
			putPairs(t, p, pairs...)
			time.Sleep(time.Minute)
			c.Restart(follower)
			c.WaitISR("t", 0, nodes...)
			leadWith(t, c, "t", follower)
			require.EqualValues(t, 100, sendSame())
			time.Sleep(time.Minute)
			require.Equal(t, pairs[590:], retainedPairs(t, c))
		}
	})
}

func TestAKeylessMessageHarmsNoOtherAndOlderOnesAreKept(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "t", replog.TopicConfig{})
		send(t, c.Client(), "t", "old", "old")
		require.NoError(t, c.Client().AlterTopic(t.Context(), "t", replog.TopicConfig{Compact: new(true)}))
		p := newProducer(t, c.Client(), replog.ProducerConfig{Linger: time.Second})
		require.NoError(t, p.SendAsync(t.Context(), replog.Message{Topic: "t", Key: []byte("a"), Value: []byte("1")}, nil))
		require.ErrorIs(t, p.SendAsync(t.Context(), message("t", "keyless"), nil), replog.ErrKeyRequired)
		putPairs(t, p, "a=2")
		time.Sleep(time.Minute)
		require.Equal(t, []string{"=old", "=old", "a=2"}, retainedPairs(t, c))
	})
}

func TestCommittedOffsetsAreCompactedAndSurviveTheCoordinator(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "t", replog.TopicConfig{})
		tp := replog.TopicPartition{Topic: "t"}
		consumer, err := c.Client().NewConsumer(replog.ConsumerConfig{Group: "g", Partitions: []replog.TopicPartition{tp}, ManualCommit: true})
		require.NoError(t, err)
		for at := range int64(200) {
			require.NoError(t, consumer.CommitOffsets(t.Context(), map[replog.TopicPartition]replog.Offset{tp: {At: at}}))
			time.Sleep(time.Second / 2)
		}
		time.Sleep(time.Minute)
		partition := coordinator.PartitionFor("g", coordinator.TopicConfig().Partitions)
		leader := c.Leader(coordinator.Topic, partition)
		require.Less(t, len(recordsOnDisk(t, c, leader, logDirOf(t, c, coordinator.Topic, partition))), 5)
		c.PowerOff(leader)
		committed, err := c.Client().CommittedOffsets(t.Context(), "g")
		require.NoError(t, err)
		require.EqualValues(t, 199, committed[tp].At)
	})
}

func TestReplicasAgreeOnEveryKeyAfterRandomFaults(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
				nodes := createTopic(t, c, "t", compactedTopic())
				random, want := rand.New(rand.NewPCG(seed, 0)), map[string]string{}
				p := newProducer(t, c.Client(), replog.ProducerConfig{})
				for round := range 15 {
					victim := nodes[random.IntN(len(nodes))]
					[]func(replog.NodeID){c.Kill, c.PowerOff, c.Stop}[random.IntN(3)](victim)
					if random.IntN(4) == 0 {
						c.Wipe(victim)
					}
					putPairs(t, p, randomPairs(random, round, want)...)
					time.Sleep(time.Duration(random.IntN(100_000)) * time.Millisecond)
					c.Restart(victim)
					c.WaitISR("t", 0, nodes...)
				}
				time.Sleep(3 * time.Minute)
				for _, id := range nodes {
					require.ElementsMatch(t, slices.Collect(maps.Values(want)), pairsOnDisk(t, c, id), "node %d", id)
				}
			})
		})
	}
}

// randomPairs sets and deletes some keys, and does the same to table.
func randomPairs(random *rand.Rand, round int, table map[string]string) (pairs []string) {
	for i := range random.IntN(150) {
		key := fmt.Sprint("k", random.IntN(200))
		if random.IntN(3) == 0 {
			delete(table, key)
			pairs = append(pairs, key)
		} else {
			table[key] = fmt.Sprintf("%s=%d.%d", key, round, i)
			pairs = append(pairs, table[key])
		}
	}
	return pairs
}
