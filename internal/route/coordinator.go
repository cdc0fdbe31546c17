package route

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/replica"
)

// AtCoordinator repeats a call at the group's coordinator until it succeeds or fails for good, also
// after an attempt whose outcome is unknown. It has coordinator.Topic made if that is missing. The
// call is expected to take up to wait. Its context ends as soon as the coordinator has changed.
func (r *Router) AtCoordinator(ctx context.Context, group string, wait time.Duration, call func(context.Context, protocol.Groups) error) error {
	if err := coordinator.ValidateGroupName(group); err != nil {
		return err
	}
	t, err := r.Topic(ctx, coordinator.Topic, true)
	if err != nil {
		return err
	}
	return r.AtGroupPartition(ctx, coordinator.PartitionFor(group, len(t.Partitions)), wait,
		func(ctx context.Context, groups protocol.Groups, _ replica.NodeID) error { return call(ctx, groups) })
}

// AtGroupPartition is AtCoordinator for one partition of coordinator.Topic, which must exist. The
// call is also told which node it is made at.
func (r *Router) AtGroupPartition(ctx context.Context, partition int32, wait time.Duration, call func(context.Context, protocol.Groups, replica.NodeID) error) error {
	defer r.Watch(coordinator.Topic)() // a join may wait for longer than an unused topic is cached
	tp := replica.TopicPartition{Topic: coordinator.Topic, Partition: partition}
	return r.within(ctx, func(ctx context.Context) error {
		return backoff.Retry(ctx, func() error {
			leader, err := r.leader(ctx, tp, false)
			if err != nil {
				return err
			}
			err = r.attempt(ctx, tp, leader, wait, func(ctx context.Context, node protocol.Node, _ Leader) error {
				return call(ctx, node, leader.ID)
			})
			if err == nil || !miscoordinated(err) {
				return err
			}
			r.Refresh()
			return coordinatorFailure(leader.ID, err)
		})
	})
}

// miscoordinated is Misrouted for group calls, whose ErrUnknownTopic is about the caller's topic.
func miscoordinated(err error) bool {
	return errcode.Transient(err) || errors.Is(err, errcode.ErrOutcomeUnknown) ||
		Misrouted(err) && !errors.Is(err, replica.ErrUnknownTopic)
}

// coordinatorFailure makes err transient, and hides an ErrClosed that is the node's.
func coordinatorFailure(node replica.NodeID, err error) error {
	switch {
	case node == replica.NoNode:
		return fmt.Errorf("no coordinator: %w", err)
	case errors.Is(err, errcode.ErrClosed):
		err = fmt.Errorf("%w: it is stopping", errcode.ErrUnavailable)
	case !errcode.Transient(err):
		err = fmt.Errorf("%w: %w", errcode.ErrUnavailable, err)
	}
	return fmt.Errorf("coordinator on node %d: %w", node, err)
}
