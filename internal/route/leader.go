package route

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

// Leader is who leads a partition, according to the cache.
type Leader struct {
	Partition replica.PartitionID
	ID        replica.NodeID // NoNode while the partition is offline
	Epoch     int32
}

// LeaderOf returns the leader of a partition of t, and false if t is nil or has no such partition.
func LeaderOf(t *replica.Topic, partition int32) (Leader, bool) {
	if t == nil || partition < 0 || int(partition) >= len(t.Partitions) {
		return Leader{}, false
	}
	state := &t.Partitions[partition]
	return Leader{replica.PartitionID{Topic: t.ID, Partition: partition}, state.Leader, state.LeaderEpoch}, true
}

// Misrouted reports whether a read that a leader failed with err may succeed on newer metadata.
// That includes a replica's own troubles, for which the partition gets another leader.
func Misrouted(err error) bool {
	return errcode.Transient(err) || errors.Is(err, replica.ErrUnknownTopic) || errors.Is(err, errcode.ErrClosed) ||
		errors.Is(err, log.ErrCorrupt) || errors.Is(err, log.ErrStorageFailed)
}

// AtLeader repeats a read at the partition's leader until it succeeds or fails for good. The read
// is expected to take up to wait. Its context ends as soon as the partition has another leader.
func (r *Router) AtLeader(ctx context.Context, tp replica.TopicPartition, wait time.Duration, read func(context.Context, protocol.Node, Leader) error) error {
	return r.within(ctx, func(ctx context.Context) error {
		reload := false
		return backoff.Retry(ctx, func() error {
			leader, err := r.leader(ctx, tp, reload)
			if err != nil {
				return err
			}
			err = r.attempt(ctx, tp, leader, wait, read)
			if err == nil || !Misrouted(err) {
				return err
			}
			r.Refresh()
			// The node may only be behind: whether a topic exists is for the controller to say.
			if reload = errors.Is(err, replica.ErrUnknownTopic); reload || errors.Is(err, errcode.ErrClosed) {
				err = fmt.Errorf("%w: node %d does not serve it", replica.ErrNotLeader, leader.ID)
			} else if !errcode.Transient(err) {
				err = fmt.Errorf("%w: %w", errcode.ErrUnavailable, err)
			}
			return fmt.Errorf("partition %s: %w", tp, err)
		})
	})
}

func (r *Router) leader(ctx context.Context, tp replica.TopicPartition, reload bool) (Leader, error) {
	if !reload {
		t, err := r.Topic(ctx, tp.Topic, false)
		if leader, ok := LeaderOf(t, tp.Partition); ok || err != nil {
			return leader, err
		}
	}
	t, err := r.Reload(ctx, tp.Topic)
	if leader, ok := LeaderOf(t, tp.Partition); ok || err != nil {
		return leader, err
	}
	return Leader{}, fmt.Errorf("partition %s: %w: the topic has %d partitions", tp, replica.ErrUnknownTopic, len(t.Partitions))
}

func (r *Router) attempt(ctx context.Context, tp replica.TopicPartition, leader Leader, wait time.Duration, read func(context.Context, protocol.Node, Leader) error) error {
	node, err := r.Node(leader.ID)
	if err != nil {
		return err
	}
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithTimeout(ctx, wait+attemptTimeout)
	defer cancel()
	watcher.Go(func() {
		defer cancel()
		r.awaitNewLeader(ctx, tp, leader, wait+readPatience)
	})
	return timedOut(ctx, read(ctx, node, leader))
}

// awaitNewLeader returns when leader is replaced or ctx ends. Once the answer is overdue, it keeps
// asking whether that has happened.
func (r *Router) awaitNewLeader(ctx context.Context, tp replica.TopicPartition, leader Leader, due time.Duration) {
	overdue := time.NewTimer(due)
	defer overdue.Stop()
	for {
		changed := r.Changed()
		if now, _ := LeaderOf(r.Cached(tp.Topic), tp.Partition); now != leader {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-overdue.C:
			r.Refresh()
			overdue.Reset(readPatience)
		}
	}
}
