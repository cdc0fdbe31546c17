package kafkaclients_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
)

// result is what a call returned, so that a test can require its success in the same line.
type result[T any] struct {
	value T
	err   error
}

func try[T any](value T, err error) result[T] { return result[T]{value, err} }

func (r result[T]) must(t *testing.T) T {
	t.Helper()
	require.NoError(t, r.err)
	return r.value
}

// described returns the topic as the native client sees it, once every node agrees.
func (f *fixture) described() replog.TopicInfo {
	f.awaitMetadata()
	return try(f.native.DescribeTopic(f.ctx, topic)).must(f.t)
}

func (f *fixture) startOffset() int64 {
	return try(f.native.StartOffset(f.ctx, replog.TopicPartition{Topic: topic})).must(f.t).At
}

// consumed fills the topic, and returns a member that has read and committed all of it.
func (f *fixture) consumed() *member {
	m := f.join(f.nativeClient())
	records := f.newRecords()
	require.NoError(f.t, f.nativeProduce(f.ctx, f.settings, records))
	f.expect(records, m)
	f.awaitMembers(1)
	return m
}

func withKadm(t *testing.T, test func(*testing.T, *fixture, *kadm.Client)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, franzGo, replogtest.Config{})
		test(t, f, kadm.NewClient(f.franz()))
	})
}

func TestKadmManagesTopics(t *testing.T) {
	withKadm(t, func(t *testing.T, f *fixture, admin *kadm.Client) {
		created := try(admin.CreateTopic(f.ctx, 2, 3, map[string]*string{"min.insync.replicas": new("3")}, topic)).must(t)
		assert.ErrorIs(t, try(admin.CreateTopic(f.ctx, 2, 3, nil, topic)).err, kerr.TopicAlreadyExists)
		assert.ErrorIs(t, try(admin.CreateTopic(f.ctx, 2, 3, map[string]*string{"colour": new("red")}, "other")).err, kerr.InvalidConfig)
		require.NoError(t, try(admin.CreatePartitions(f.ctx, 1, topic)).must(t).Error())
		require.NoError(t, try(admin.AlterTopicConfigs(f.ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new("3600000")}}, topic)).must(t)[0].Err)
		info := f.described()
		assert.Equal(t, 3, info.Config.MinInSyncReplicas)
		assert.Equal(t, time.Hour, info.Config.Retention)
		assert.EqualValues(t, info.ID, created.ID)

		time.Sleep(time.Second) // for the client's cache
		metadata := try(admin.Metadata(f.ctx, topic)).must(t)
		assert.Equal(t, []int32{1, 2, 3}, metadata.Brokers.NodeIDs())
		assert.EqualValues(t, f.Controller(), metadata.Controller)
		require.Len(t, metadata.Topics[topic].Partitions, partitions)
		for _, p := range metadata.Topics[topic].Partitions {
			assert.EqualValues(t, info.Partitions[p.Partition].Leader, p.Leader)
			assert.Equal(t, info.Partitions[p.Partition].LeaderEpoch, p.LeaderEpoch)
			assert.ElementsMatch(t, []int32{1, 2, 3}, p.ISR)
		}
		has := func(configs kadm.ResourceConfigs, key, value string) bool {
			return slices.ContainsFunc(configs[0].Configs, func(c kadm.Config) bool { return c.Key == key && c.MaybeValue() == value })
		}
		assert.True(t, has(try(admin.DescribeTopicConfigs(f.ctx, topic)).must(t), "retention.ms", "3600000"))
		assert.True(t, has(try(admin.DescribeBrokerConfigs(f.ctx, 2)).must(t), "broker.id", "2"))

		try(admin.DeleteTopic(f.ctx, topic)).must(t)
		assert.Empty(t, try(f.native.ListTopics(f.ctx)).must(t))
	})
}

func TestKadmFindsAndDeletesRecords(t *testing.T) {
	withKadm(t, func(t *testing.T, f *fixture, admin *kadm.Client) {
		f.createTopic()
		f.produce()
		first := f.stored()[0]
		latest := slices.MaxFunc(first, func(a, b record) int { return int(a.UnixMilli - b.UnixMilli) })
		offset := func(listed kadm.ListedOffsets, err error) int {
			require.NoError(t, try(listed, err).must(t).Error())
			return int(listed[topic][0].Offset)
		}
		assert.Equal(t, len(first), offset(admin.ListEndOffsets(f.ctx, topic)))
		assert.Equal(t, slices.Index(first, latest), offset(admin.ListMaxTimestampOffsets(f.ctx, topic)))
		assert.Equal(t, slices.Index(first, latest), offset(admin.ListOffsetsAfterMilli(f.ctx, latest.UnixMilli, topic)))
		dirs := try(admin.DescribeAllLogDirs(f.ctx, nil)).must(t)
		require.Len(t, dirs, 3)
		assert.Positive(t, dirs[1].Size())

		require.NoError(t, try(admin.DeleteRecords(f.ctx, kadm.Offsets{topic: {0: {Topic: topic, At: 2}}})).must(t).Error())
		assert.Equal(t, 2, offset(admin.ListStartOffsets(f.ctx, topic)))
	})
}

func TestKadmMovesReplicasAndLeaders(t *testing.T) {
	withKadm(t, func(t *testing.T, f *fixture, admin *kadm.Client) {
		require.NoError(t, f.native.CreateTopicOn(f.ctx, topic, replog.TopicConfig{}, [][]replog.NodeID{{1, 2}}))
		first := kadm.TopicsSet{topic: {0: {}}}
		f.Stop(1)
		f.Restart(1)
		f.WaitISR(topic, 0, 1, 2)
		require.EqualValues(t, 2, f.Leader(topic, 0))
		require.NoError(t, try(admin.ElectLeaders(f.ctx, kadm.ElectPreferredReplica, first)).must(t)[topic][0].Err)
		assert.EqualValues(t, 1, f.Leader(topic, 0))

		require.NoError(t, try(admin.AlterPartitionAssignments(f.ctx, kadm.AlterPartitionAssignmentsReq{topic: {0: {3, 2}}})).must(t).Error())
		f.await("the move", func() bool { return len(try(admin.ListPartitionReassignments(f.ctx, first)).must(t)[topic]) == 0 })
		assert.Equal(t, []replog.NodeID{3, 2}, f.described().Partitions[0].Replicas)
	})
}

func TestKadmManagesGroups(t *testing.T) {
	withKadm(t, func(t *testing.T, f *fixture, admin *kadm.Client) {
		f.createTopic()
		m := f.consumed()
		assert.Equal(t, []string{group}, try(admin.ListGroups(f.ctx, "Stable")).must(t).Groups())
		described := try(admin.DescribeGroups(f.ctx, group)).must(t)
		assert.Len(t, described.AssignedPartitions()[topic], partitions)
		assert.ErrorIs(t, try(admin.DeleteGroup(f.ctx, group)).err, kerr.NonEmptyGroup)
		m.stop()

		more := f.produce()
		assert.EqualValues(t, len(more), try(admin.Lag(f.ctx, group)).must(t)[group].Lag.Total())
		require.NoError(t, admin.CommitAllOffsets(f.ctx, group, kadm.Offsets{topic: {0: {Topic: topic, At: 1, LeaderEpoch: -1}}}))
		assert.EqualValues(t, 1, try(f.native.CommittedOffsets(f.ctx, group)).must(t)[replog.TopicPartition{Topic: topic}].At)
		require.NoError(t, try(admin.DeleteOffsets(f.ctx, group, kadm.TopicsSet{topic: {0: {}}})).must(t).Error())
		assert.Len(t, try(admin.FetchOffsets(f.ctx, group)).must(t)[topic], partitions-1)
		try(admin.DeleteGroup(f.ctx, group)).must(t)
		assert.Empty(t, try(f.native.ListGroups(f.ctx)).must(t))
	})
}
