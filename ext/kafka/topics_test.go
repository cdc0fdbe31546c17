package kafka_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
)

func (c *client) replicas(topic string) (lists [][]int32) {
	for _, p := range ask(c, metadata(topic)).Topics[0].Partitions {
		lists = append(lists, p.Replicas)
	}
	return lists
}

func TestTopicsAreCreatedAndGrownAsAsked(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		c := f.dial(3)
		created := ask(c, createTopic("plain", -1, -1)).Topics[0]
		assert.Equal(t, "OK 1 3", fmt.Sprint(outcome(created), " ", created.NumPartitions, created.ReplicationFactor))
		c.must(createPartitions("plain", 4))
		assert.Len(t, c.replicas("plain"), 4)

		c.must(createTopicOn("placed", []int32{3, 1}, []int32{2, 3}))
		c.must(createPartitions("placed", 3, []int32{1, 2}))
		assert.Equal(t, [][]int32{{3, 1}, {2, 3}, {1, 2}}, f.dial(1).replicas("placed"))
	})
}

func TestValidateOnlyJudgesAndChangesNothing(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		c := f.dial(1)
		before, _ := f.Node(1).Broker().Metadata()
		create := func(r *kmsg.CreateTopicsRequest) { r.ValidateOnly = true }
		grow := func(r *kmsg.CreatePartitionsRequest) { r.ValidateOnly = true }
		edit := func(r *kmsg.IncrementalAlterConfigsRequest) { r.ValidateOnly = true }
		c.expectAll([]refusal{
			{"good", with(createTopic("t", 2, 1), create), "OK"},
			{"exists", with(createTopic("orders", 1, 1), create), "TOPIC_ALREADY_EXISTS"},
			{"too few nodes", with(createTopic("t", 1, 2), create), "INVALID_REPLICATION_FACTOR"},
			{"good", with(createPartitions("orders", 2), grow), "OK"},
			{"unknown node", with(createPartitions("orders", 2, []int32{2}), grow), "INVALID_REPLICA_ASSIGNMENT"},
			{"good", with(editConfigs("orders", "retention.ms=1"), edit), "OK"},
			{"above the factor", with(editConfigs("orders", "min.insync.replicas=2"), edit), "INVALID_CONFIG"},
			{"good", with(alterConfigs("orders", "retention.ms=1"), func(r *kmsg.AlterConfigsRequest) { r.ValidateOnly = true }), "OK"},
		})
		after, err := f.Node(1).Broker().FreshMetadata(t.Context())
		require.NoError(t, err)
		assert.Equal(t, before.Version, after.Version)
	})
}

func TestReassignmentIsListedCancelledAndCompleted(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		f.create("t", replog.TopicConfig{}, []replog.NodeID{1})
		c := f.dial(2)
		moves := func(topics ...kmsg.ListPartitionReassignmentsRequestTopic) (moves []string) {
			for _, t := range ask(c, &kmsg.ListPartitionReassignmentsRequest{Topics: topics}).Topics {
				for _, p := range t.Partitions {
					moves = append(moves, fmt.Sprint(t.Topic, p.Replicas, p.AddingReplicas, p.RemovingReplicas))
				}
			}
			return moves
		}
		f.dial(1).must(produce("t", 0, batchOf("a")))
		f.Stop(3)
		c.must(reassign("t", 3))
		assert.Equal(t, []string{"t[3 1] [3] [1]"}, moves())
		assert.Empty(t, moves(kmsg.ListPartitionReassignmentsRequestTopic{Topic: "orders", Partitions: []int32{0}}))
		c.must(reassign("t"))
		pass(time.Second)
		assert.Empty(t, moves())
		assert.Equal(t, [][]int32{{1}}, c.replicas("t"))

		c.must(reassign("t", 2))
		pass(10 * time.Second)
		assert.Empty(t, moves())
		assert.Equal(t, [][]int32{{2}}, c.replicas("t"))
		assert.Equal(t, []int64{0}, bases(t, c.fetched(fetch("t", 0, 0)).RecordBatches))
	})
}

func TestPreferredElectionMovesOnlyWhatIsNamed(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		f.create("t", replog.TopicConfig{}, []replog.NodeID{1, 2, 3}, []replog.NodeID{1, 2, 3})
		c := f.dial(3)
		f.Stop(1)
		c.expect("PREFERRED_LEADER_NOT_AVAILABLE", elect(0, "t", 1))
		f.Restart(1)
		pass(10 * time.Second)
		preferred := func() []bool {
			return []bool{f.Leader("orders", 0) == 1, f.Leader("t", 0) == 1, f.Leader("t", 1) == 1}
		}
		c.must(&kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{}})
		c.must(elect(0, "t", 1))
		assert.Equal(t, []bool{false, false, true}, preferred())
		all := ask(c, &kmsg.ElectLeadersRequest{})
		assert.Equal(t, "OK", outcome(all))
		assert.Len(t, all.Topics, 2)
		assert.Equal(t, []bool{true, true, true}, preferred())
	})
}

func TestLogDirsListEachReplicaWithItsSize(t *testing.T) {
	setup{nodes: 1, node: func(cfg *replog.Config) { cfg.Dirs = []string{"one", "two"} }}.run(t, func(t *testing.T, f *fixture) {
		c, batch := f.dial(1), batchOf("a")
		c.must(createPartitions("orders", 2))
		c.must(produce("orders", 1, batch))
		sizes := func(topics ...kmsg.DescribeLogDirsRequestTopic) map[int32]int64 {
			sizes, dirs := map[int32]int64{}, ask(c, &kmsg.DescribeLogDirsRequest{Topics: topics}).Dirs
			require.Len(t, dirs, 2)
			for _, dir := range dirs {
				for _, topic := range dir.Topics {
					for _, p := range topic.Partitions {
						assert.NotContains(t, sizes, p.Partition)
						sizes[p.Partition] = p.Size
					}
				}
			}
			return sizes
		}
		all := sizes()
		require.Len(t, all, 2)
		assert.GreaterOrEqual(t, all[1]-all[0], int64(len(batch)))
		assert.Equal(t, map[int32]int64{1: all[1]}, sizes(kmsg.DescribeLogDirsRequestTopic{Topic: "orders", Partitions: []int32{1, 5}}))
	})
}
