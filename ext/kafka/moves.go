package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/controller"
	"github.com/replog/replog/replica"
)

// mayOperate also brings the call's metadata up to date.
func (c *call) mayOperate(ctx context.Context, op replog.Operation) error {
	if err := c.mayUseCluster(op); err != nil {
		return err
	}
	return c.refresh(ctx)
}

// stateOf is for calls whose permission is the cluster's.
func (c *call) stateOf(tp replog.TopicPartition) (replica.PartitionState, error) {
	t := c.image.Topic(tp.Topic)
	if t == nil {
		return replica.PartitionState{}, replog.ErrUnknownTopic
	}
	if _, err := (target{Topic: t}).partition(tp.Partition); err != nil {
		return replica.PartitionState{}, err
	}
	return t.Partitions[tp.Partition], nil
}

func (c *call) alterPartitionReassignments(req *kmsg.AlterPartitionAssignmentsRequest, resp *kmsg.AlterPartitionAssignmentsResponse) {
	ctx, cancel := c.within(req.TimeoutMillis)
	defer cancel()
	if resp.ErrorCode, resp.ErrorMessage = explain(c.mayOperate(ctx, replog.OpAdminister)); resp.ErrorCode != 0 {
		return
	}
	for _, asked := range req.Topics {
		topic := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			answer := kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: p.Partition}
			answer.ErrorCode, answer.ErrorMessage = explain(c.reassign(ctx, replog.TopicPartition{Topic: asked.Topic, Partition: p.Partition}, p.Replicas))
			topic.Partitions = append(topic.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

// reassign takes null for replicas to cancel a move.
func (c *call) reassign(ctx context.Context, tp replog.TopicPartition, replicas []int32) error {
	op := controller.Operation{Kind: controller.CancelMoves, Partitions: []replog.TopicPartition{tp}}
	switch state, err := c.stateOf(tp); {
	case err != nil:
		return err
	case replicas != nil:
		op.Kind, op.Replicas = controller.Reassign, [][]replog.NodeID{nodeIDs(replicas)}
	case state.Move == nil:
		return refuse(noReassignmentInProgress, "partition %s is not being moved", tp)
	}
	return coded(c.operate(ctx, op), replog.ErrInvalidConfig, invalidReplicaAssignment)
}

func (c *call) listPartitionReassignments(req *kmsg.ListPartitionReassignmentsRequest, resp *kmsg.ListPartitionReassignmentsResponse) {
	ctx, cancel := c.within(req.TimeoutMillis)
	defer cancel()
	if resp.ErrorCode, resp.ErrorMessage = explain(c.mayOperate(ctx, replog.OpDescribe)); resp.ErrorCode != 0 || !c.survey() {
		return
	}
	wanted := selectionOf(req.Topics, func(t kmsg.ListPartitionReassignmentsRequestTopic) (string, []int32) { return t.Topic, t.Partitions })
	for t := range c.image.Topics() {
		topic := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Name}
		for i, state := range t.Partitions {
			if move := state.Move; move != nil && wanted.has(t.Name, int32(i)) {
				leaving := without(state.Replicas, move.To)
				topic.Partitions = append(topic.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: int32(i), Replicas: brokerIDs(slices.Concat(move.To, leaving)),
					AddingReplicas: brokerIDs(without(move.To, move.From)), RemovingReplicas: brokerIDs(leaving),
				})
			}
		}
		if len(topic.Partitions) > 0 {
			resp.Topics = append(resp.Topics, topic)
		}
	}
}

func without(nodes, gone []replog.NodeID) []replog.NodeID {
	return slices.DeleteFunc(slices.Clone(nodes), func(id replog.NodeID) bool { return slices.Contains(gone, id) })
}
