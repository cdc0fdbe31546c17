package controller

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/replica"
)

func TestRepeatedChangeSucceedsAndDoesNothing(t *testing.T) {
	s := newStory(t, 3)
	create := s.create("orders", replica.TopicConfig{})
	for _, req := range []TopicChange{
		create,
		{Kind: GrowTopic, Config: replica.TopicConfig{Partitions: 2}},
		{Kind: AlterTopic, Config: replica.TopicConfig{MinInSyncReplicas: 1}, Request: 7},
		{Kind: DeleteTopic},
		create, // held up until after the deletion
	} {
		req.Name, req.ID = create.Name, create.ID
		require.NoError(t, s.request(req))
		once := s.image
		require.NoError(t, s.request(req))
		require.Same(t, once, s.image)
	}
	require.Nil(t, s.image.Topic("orders"))
}

func TestAlterationThatWasHeldUpDoesNotUndoALaterOne(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	alter := func(request uint64, unclean bool) {
		require.NoError(t, s.request(TopicChange{
			Kind: AlterTopic, Name: "orders", ID: s.partition.Topic, Request: request, Config: replica.TopicConfig{UncleanElection: &unclean},
		}))
	}
	alter(1, true)
	alter(2, false)
	alter(1, true)
	require.False(t, *s.topic().Config.UncleanElection)

	for request := range uint64(100) {
		alter(10+request, false)
	}
	require.Len(t, s.image.named("orders").alterations, maxAlterations)
}

func TestLateRequestLeavesALaterTopicOfTheSameNameAlone(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	old := s.partition.Topic
	require.NoError(t, s.change(DeleteTopic, replica.TopicConfig{}))
	s.create("orders", replica.TopicConfig{})
	before := s.image

	require.NoError(t, s.request(TopicChange{Kind: DeleteTopic, Name: "orders", ID: old}))
	require.ErrorIs(t, s.request(TopicChange{Kind: AlterTopic, Name: "orders", ID: old}), replica.ErrUnknownTopic)
	require.ErrorIs(t, s.request(TopicChange{Kind: GrowTopic, Name: "orders", ID: old}), replica.ErrUnknownTopic)
	require.Same(t, before, s.image)
}

func TestImpossibleChangesAreRefusedByName(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{Partitions: 2})
	id := s.partition.Topic
	for want, req := range map[string]TopicChange{
		"needs a new ID":         {Kind: CreateTopic, Name: "other", ID: id},
		"a new topic needs":      {Kind: CreateTopic, Name: "other"},
		"would pass the limit":   {Kind: CreateTopic, Name: "other", ID: replica.NewTopicID(), Config: replica.TopicConfig{Partitions: replica.MaxPartitions}},
		"the cluster has 2 part": {Kind: GrowTopic, Name: "orders", ID: id, Config: replica.TopicConfig{Partitions: math.MaxInt}},
		"cannot shrink to 1":     {Kind: GrowTopic, Name: "orders", ID: id, Config: replica.TopicConfig{Partitions: 1}},
		"by growing the topic":   {Kind: AlterTopic, Name: "orders", ID: id, Config: replica.TopicConfig{Partitions: 3}},
		"cannot be altered":      {Kind: AlterTopic, Name: "orders", ID: id, Config: replica.TopicConfig{ReplicationFactor: 2}},
		"min in-sync replicas 4": {Kind: AlterTopic, Name: "orders", ID: id, Config: replica.TopicConfig{MinInSyncReplicas: 4}},
		"unknown kind":           {Name: "orders", ID: id},
		"contains '/'":           {Kind: CreateTopic, Name: "../x", ID: replica.NewTopicID()},
	} {
		err := s.request(req)
		require.ErrorIs(t, err, replica.ErrInvalidConfig, want)
		require.ErrorContains(t, err, want)
	}
}

func TestDeletionIsRememberedUntilEveryHolderHasCarriedItOut(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	remembered := func() bool {
		s.step(func(d *draft) { d.forgetDeletions(math.MaxInt64) })
		return slices.Contains(s.image.update(nodeC, []change{s.image.whole()}).Deleted, s.partition.Topic)
	}
	s.report(nodeC, replica.Report{})
	require.NoError(t, s.change(DeleteTopic, replica.TopicConfig{}))
	s.report(nodeA, replica.Report{})
	s.report(nodeB, replica.Report{})
	require.True(t, remembered(), "C has not heard of it")
	s.report(nodeC, replica.Report{Removing: true})
	require.True(t, remembered(), "C is still at it")
	s.report(nodeC, replica.Report{})
	require.False(t, remembered())
}

func TestImageIsUntouchedByLaterChanges(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	before := s.image
	s.die(nodeA)
	require.NoError(t, s.change(GrowTopic, replica.TopicConfig{Partitions: 2}))
	require.NoError(t, s.change(DeleteTopic, replica.TopicConfig{}))

	require.True(t, before.Nodes()[0].Live)
	require.Equal(t, []replica.PartitionState{{Epoch: 1, Leader: 1, LeaderEpoch: 1, Replicas: ids{1, 2, 3}, ISR: ids{1, 2, 3}}},
		before.Topic("orders").Partitions)
	require.Zero(t, s.image.partitions)
}
