package replog

import (
	"context"
	"errors"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/replica"
)

// startCoordinator has the node coordinate the groups whose partitions it leads, until its agent stops.
func (n *Node) startCoordinator() (err error) {
	_, changed := n.agent.Image()
	n.groups, err = coordinator.New(coordinator.Config{
		Node: n.cfg.ID, Log: n.replicas, Confirmed: n.agent.Confirmed, OffsetRetention: n.cfg.OffsetRetention, Logger: n.cfg.Logger,
		Topic: func(name string) *replica.Topic {
			image, _ := n.agent.Image()
			return image.Topic(name)
		},
	})
	if err != nil {
		return err
	}
	n.background.Go(func() {
		defer n.groups.Close()
		for {
			select {
			case <-changed:
				_, changed = n.agent.Image()
				n.groups.Refresh()
			case <-n.agent.Done():
				return
			}
		}
	})
	return nil
}

// FindCoordinator returns the node that takes a group's calls, making [coordinator.Topic] if this
// is the cluster's first group. On any other node they fail with [coordinator.ErrNotCoordinator].
func (b *Broker) FindCoordinator(ctx context.Context, group string) (NodeID, error) {
	err := coordinator.ValidateGroupName(group)
	if err == nil {
		err = b.AutoCreateTopic(ctx, coordinator.Topic)
	}
	if err != nil {
		return NoNode, err
	}
	image, _ := b.Metadata()
	if topic := image.Topic(coordinator.Topic); topic != nil {
		if leader := topic.Partitions[coordinator.PartitionFor(group, len(topic.Partitions))].Leader; leader != NoNode {
			return leader, nil
		}
	}
	return NoNode, ErrNoLeader
}

// JoinGroup is [coordinator.Coordinator.Join].
func (b *Broker) JoinGroup(ctx context.Context, req coordinator.JoinRequest) (coordinator.JoinResult, error) {
	return b.node.groups.Join(ctx, req)
}

// SyncGroup is [coordinator.Coordinator.Sync].
func (b *Broker) SyncGroup(ctx context.Context, req coordinator.SyncRequest) ([]byte, error) {
	return b.node.groups.Sync(ctx, req)
}

// Heartbeat is [coordinator.Coordinator.Heartbeat].
func (b *Broker) Heartbeat(ctx context.Context, req coordinator.HeartbeatRequest) error {
	return b.node.groups.Heartbeat(ctx, req)
}

// LeaveGroup is [coordinator.Coordinator.Leave].
func (b *Broker) LeaveGroup(ctx context.Context, member coordinator.Membership) error {
	return b.node.groups.Leave(ctx, member)
}

// CommitOffsets is [coordinator.Coordinator.Commit].
func (b *Broker) CommitOffsets(ctx context.Context, req coordinator.CommitRequest) error {
	err := b.node.groups.Commit(ctx, req)
	if errors.Is(err, ErrUnknownTopic) { // The committer may know of a partition that this node does not yet.
		if _, err = b.FreshMetadata(ctx); err == nil {
			err = b.node.groups.Commit(ctx, req)
		}
	}
	return err
}

// CommittedOffsets is [coordinator.Coordinator.Offsets].
func (b *Broker) CommittedOffsets(ctx context.Context, group string) ([]coordinator.Offset, error) {
	return b.node.groups.Offsets(ctx, group)
}

// DeleteOffsets is [coordinator.Coordinator.DeleteOffsets].
func (b *Broker) DeleteOffsets(ctx context.Context, group string, partitions []TopicPartition) (spared []TopicPartition, err error) {
	return b.node.groups.DeleteOffsets(ctx, group, partitions)
}

// DescribeGroup is [coordinator.Coordinator.Describe].
func (b *Broker) DescribeGroup(ctx context.Context, group string) (coordinator.Description, error) {
	return b.node.groups.Describe(ctx, group)
}

// ListGroups is [coordinator.Coordinator.List].
func (b *Broker) ListGroups(ctx context.Context, partition int32) ([]coordinator.Description, error) {
	return b.node.groups.List(ctx, partition)
}

// DeleteGroup is [coordinator.Coordinator.Delete].
func (b *Broker) DeleteGroup(ctx context.Context, group string) error {
	return b.node.groups.Delete(ctx, group)
}
