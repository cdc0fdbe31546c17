package kafkaclients_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/IBM/sarama"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
)

func TestSaramaAdministers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, saramaClient, replogtest.Config{})
	admin := try(sarama.NewClusterAdmin(f.settings.Addrs(), saramaConfig(f.settings))).must(t)
	defer func() { assert.NoError(t, admin.Close()) }()
	brokers, controller, err := admin.DescribeCluster()
	require.NoError(t, err)
	assert.Len(t, brokers, 3)
	assert.EqualValues(t, f.Controller(), controller)

	detail := &sarama.TopicDetail{NumPartitions: 2, ReplicationFactor: 3}
	require.NoError(t, admin.CreateTopic(topic, detail, false))
	assert.ErrorIs(t, admin.CreateTopic(topic, detail, false), sarama.ErrTopicAlreadyExists)
	require.NoError(t, admin.CreatePartitions(topic, partitions, nil, false))
	require.NoError(t, admin.AlterConfig(sarama.TopicResource, topic, map[string]*string{"retention.ms": new("3600000")}, false))
	require.NoError(t, admin.IncrementalAlterConfig(sarama.TopicResource, topic, map[string]sarama.IncrementalAlterConfigsEntry{"min.insync.replicas": {Value: new("3")}}, false))
	assert.Equal(t, time.Hour, f.described().Config.Retention)
	listed := try(admin.ListTopics()).must(t)[topic]
	assert.EqualValues(t, partitions, listed.NumPartitions)
	assert.Equal(t, map[string]*string{"retention.ms": new("3600000"), "min.insync.replicas": new("3")}, listed.ConfigEntries)

	m := f.consumed()
	assert.Equal(t, map[string]string{group: "consumer"}, try(admin.ListConsumerGroups()).must(t))
	members := try(admin.DescribeConsumerGroups([]string{group})).must(t)[0].Members
	require.Len(t, members, 1)
	for _, member := range members {
		assert.Equal(t, []string{topic}, try(member.GetMemberMetadata()).must(t).Topics)
		assert.Len(t, try(member.GetMemberAssignment()).must(t).Topics[topic], partitions)
	}
	m.stop()
	require.NoError(t, admin.DeleteConsumerGroupOffset(group, topic, 1))
	offsets := try(admin.ListConsumerGroupOffsets(group, nil)).must(t).Blocks[topic]
	require.Len(t, offsets, partitions-1)
	assert.EqualValues(t, len(f.stored()[0]), offsets[0].Offset)
	require.NoError(t, admin.DeleteConsumerGroup(group))
	assert.Empty(t, try(f.native.ListGroups(f.ctx)).must(t))

	assert.NotEmpty(t, try(admin.DescribeLogDirs([]int32{1})).must(t)[1][0].Topics)
	require.NoError(t, admin.DeleteRecords(topic, map[int32]int64{0: 2}))
	assert.EqualValues(t, 2, f.startOffset())
	assert.Equal(t, sarama.ErrElectionNotNeeded, try(admin.ElectLeaders(sarama.PreferredElection, map[string][]int32{topic: {0}})).must(t)[topic][0].ErrorCode)
	require.NoError(t, admin.AlterPartitionReassignments(topic, [][]int32{{3, 2, 1}}))
	f.await("the move", func() bool { return len(try(admin.ListPartitionReassignments(topic, []int32{0})).must(t)[topic]) == 0 })
	assert.Equal(t, []replog.NodeID{3, 2, 1}, f.described().Partitions[0].Replicas)
	require.NoError(t, admin.DeleteTopic(topic))
	assert.Empty(t, try(f.native.ListTopics(f.ctx)).must(t))
}

func TestKafkaGoAdministers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, kafkaGo, replogtest.Config{})
	admin := func() *kafkago.Client { // A new one has no stale metadata.
		f.awaitMetadata()
		transport := &kafkago.Transport{Dial: f.settings.DialContext}
		t.Cleanup(transport.CloseIdleConnections)
		return &kafkago.Client{Addr: kafkago.TCP(f.settings.Addrs()...), Transport: transport}
	}
	create := &kafkago.CreateTopicsRequest{Topics: []kafkago.TopicConfig{{Topic: topic, NumPartitions: 2, ReplicationFactor: 3}}}
	require.NoError(t, try(admin().CreateTopics(f.ctx, create)).must(t).Errors[topic])
	assert.ErrorIs(t, try(admin().CreateTopics(f.ctx, create)).must(t).Errors[topic], kafkago.TopicAlreadyExists)
	grow := &kafkago.CreatePartitionsRequest{Topics: []kafkago.TopicPartitionsConfig{{Name: topic, Count: partitions}}}
	require.NoError(t, try(admin().CreatePartitions(f.ctx, grow)).must(t).Errors[topic])
	try(admin().IncrementalAlterConfigs(f.ctx, &kafkago.IncrementalAlterConfigsRequest{Resources: []kafkago.IncrementalAlterConfigsRequestResource{{
		ResourceType: kafkago.ResourceTypeTopic, ResourceName: topic, Configs: []kafkago.IncrementalAlterConfigsRequestConfig{{Name: "retention.ms", Value: "3600000"}},
	}}})).must(t)
	assert.Equal(t, time.Hour, f.described().Config.Retention)
	configs := try(admin().DescribeConfigs(f.ctx, &kafkago.DescribeConfigsRequest{Resources: []kafkago.DescribeConfigRequestResource{{
		ResourceType: kafkago.ResourceTypeTopic, ResourceName: topic, ConfigNames: []string{"retention.ms"},
	}}})).must(t)
	assert.Equal(t, "3600000", configs.Resources[0].ConfigEntries[0].ConfigValue)

	m := f.consumed()
	assert.Equal(t, group, try(admin().ListGroups(f.ctx, &kafkago.ListGroupsRequest{})).must(t).Groups[0].GroupID)
	m.stop()
	m = f.join(kafkaGo)
	f.awaitMembers(1)
	described := try(admin().DescribeGroups(f.ctx, &kafkago.DescribeGroupsRequest{GroupIDs: []string{group}})).must(t).Groups[0]
	assert.Len(t, described.Members[0].MemberAssignments.Topics[0].Partitions, partitions)
	m.stop()
	f.awaitMembers(0)
	end := len(f.stored()[0])
	listed := try(admin().ListOffsets(f.ctx, &kafkago.ListOffsetsRequest{Topics: map[string][]kafkago.OffsetRequest{topic: {kafkago.LastOffsetOf(0)}}})).must(t)
	assert.EqualValues(t, end, listed.Topics[topic][0].LastOffset)
	assert.EqualValues(t, end, try(admin().OffsetFetch(f.ctx, &kafkago.OffsetFetchRequest{GroupID: group, Topics: map[string][]int{topic: {0}}})).must(t).Topics[topic][0].CommittedOffset)
	require.NoError(t, try(admin().OffsetDelete(f.ctx, &kafkago.OffsetDeleteRequest{GroupID: group, Topics: map[string][]int{topic: {0}}})).must(t).Error)
	assert.Len(t, try(f.native.CommittedOffsets(f.ctx, group)).must(t), partitions-1)
	require.NoError(t, try(admin().DeleteGroups(f.ctx, &kafkago.DeleteGroupsRequest{GroupIDs: []string{group}})).must(t).Errors[group])
	assert.Empty(t, try(f.native.ListGroups(f.ctx)).must(t))
	require.NoError(t, try(admin().DeleteTopics(f.ctx, &kafkago.DeleteTopicsRequest{Topics: []string{topic}})).must(t).Errors[topic])
	assert.Empty(t, try(f.native.ListTopics(f.ctx)).must(t))
}

func TestKcatListsMetadataAndOffsets(t *testing.T) {
	t.Parallel()
	requireKcat(t)
	f := newFixture(t, kcat, replogtest.Config{})
	f.createTopic()
	require.NoError(t, f.nativeProduce(f.ctx, f.settings, f.newRecords()))
	run := func(args ...string) string {
		return try(output(kcatCommand(f.ctx, f.settings, "", args...), "")).must(t)
	}
	var listed struct {
		Brokers []struct{ Name string }
		Topics  []struct {
			Partitions []struct{ Leader replog.NodeID }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(run("-L", "-J", "-t", topic)), &listed))
	for i, addr := range f.settings.Addrs() {
		assert.Equal(t, addr, listed.Brokers[i].Name)
	}
	for i, p := range f.described().Partitions {
		assert.Equal(t, p.Leader, listed.Topics[0].Partitions[i].Leader)
	}
	first := f.stored()[0]
	assert.Equal(t, fmt.Sprintf("%s [0] offset %d\n", topic, len(first)), run("-Q", "-t", topic+":0:-1"))
	assert.Equal(t, first[len(first)-1].Value+"\n", run("-C", "-t", topic, "-p", "0", "-o", "-1", "-e"))
}
