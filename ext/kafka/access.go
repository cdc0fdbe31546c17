package kafka

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/replica"
)

func (c *call) mayUse(op replog.Operation, what replog.Resource, code int16) error {
	return coded(c.broker.Authorize(c.ctx, c.who, op, what), replog.ErrNotAuthorized, code)
}

func (c *call) mayUseTopic(op replog.Operation, name string) error {
	return c.mayUse(op, replog.Resource{Kind: replog.TopicResource, Name: name}, topicAuthorizationFailed)
}

func (c *call) mayUseCluster(op replog.Operation) error {
	return c.mayUse(op, replog.Resource{Kind: replog.ClusterResource}, clusterAuthorizationFailed)
}

func (c *call) mayUseGroup(op replog.Operation, name string) error {
	if err := coordinator.ValidateGroupName(name); err != nil {
		return refusal{invalidGroupID, err}
	}
	return c.mayUse(op, replog.Resource{Kind: replog.GroupResource, Name: name}, groupAuthorizationFailed)
}

// target is a topic that a request names, or why the caller cannot have it.
type target struct {
	*replica.Topic
	err error
}

// topic asks for permission first, so that a refusal does not tell whether the topic exists.
func (c *call) topic(op replog.Operation, name string) target {
	if err := c.mayUseTopic(op, name); err != nil {
		return target{err: err}
	}
	if t := c.image.Topic(name); t != nil {
		return target{Topic: t}
	}
	return target{err: fmt.Errorf("topic %.256q: %w", name, replog.ErrUnknownTopic)}
}

// changeableTopic is topic for a call that the groups' own topic does not allow.
func (c *call) changeableTopic(op replog.Operation, name string) target {
	t := c.topic(op, name)
	if t.err == nil && t.Internal {
		return target{err: refuse(invalidTopic, "topic %q is internal, and can only be read", name)}
	}
	return t
}

func (t target) partition(index int32) (replica.PartitionID, error) {
	switch {
	case t.err != nil:
		return replica.PartitionID{}, t.err
	case index < 0 || int(index) >= len(t.Partitions):
		return replica.PartitionID{}, fmt.Errorf("topic %q has no partition %d: %w", t.Name, index, replog.ErrUnknownTopic)
	}
	return replica.PartitionID{Topic: t.ID, Partition: index}, nil
}

// partitionIn also compares the leader epoch that the client knows, if any, with the node's, which
// it returns.
func (t target) partitionIn(index, leaderEpoch int32) (replica.PartitionID, int32, error) {
	id, err := t.partition(index)
	if err != nil {
		return id, replica.NoEpoch, err
	}
	current := t.Partitions[index].LeaderEpoch
	switch {
	case leaderEpoch > current:
		err = refuse(unknownLeaderEpoch, "the node has not heard of leader epoch %d", leaderEpoch)
	case leaderEpoch > replica.NoEpoch && leaderEpoch < current:
		err = refuse(fencedLeaderEpoch, "leader epoch %d has ended", leaderEpoch)
	}
	return id, current, err
}

// Kafka has -1 for an unknown epoch. The node's epochs start at 1.

func nativeEpoch(epoch int32) int32 { return max(epoch, replica.NoEpoch) }

func kafkaEpoch(epoch int32) int32 {
	if epoch == replica.NoEpoch {
		return -1
	}
	return epoch
}

// rights gives the operations of Kafka's ACLs that each of ours stands for.
var rights = map[replog.ResourceKind]map[replog.Operation][]kmsg.ACLOperation{
	replog.TopicResource: {
		replog.OpDescribe: {kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs},
		replog.OpRead:     {kmsg.ACLOperationRead},
		replog.OpWrite:    {kmsg.ACLOperationWrite},
		replog.OpCreate:   {kmsg.ACLOperationCreate},
		replog.OpAlter:    {kmsg.ACLOperationAlter, kmsg.ACLOperationAlterConfigs},
		replog.OpDelete:   {kmsg.ACLOperationDelete},
	},
	replog.GroupResource: {
		replog.OpDescribe: {kmsg.ACLOperationDescribe},
		replog.OpRead:     {kmsg.ACLOperationRead},
		replog.OpDelete:   {kmsg.ACLOperationDelete},
	},
	replog.ClusterResource: {
		replog.OpDescribe:   {kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs},
		replog.OpAdminister: {kmsg.ACLOperationAlter},
	},
}

// authorizedOperations returns what the caller may do to a resource, as a set of bits.
func (c *call) authorizedOperations(kind replog.ResourceKind, name string) (set int32) {
	for op, operations := range rights[kind] {
		if c.broker.Authorize(c.ctx, c.who, op, replog.Resource{Kind: kind, Name: name}) == nil {
			for _, operation := range operations {
				set |= 1 << operation
			}
		}
	}
	return set
}
