package replog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/consume"
	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/internal/route"
	"github.com/replog/replog/replica"
)

const (
	// lagPatience outlasts a failover at the default session timeout.
	lagPatience = 5 * time.Second
	// maxOffsetLookUps bounds the look-ups that one call has running at a leader.
	maxOffsetLookUps = 128
)

// measureLag describes the partitions that are assigned or committed for. ctx has a deadline.
func (c *Client) measureLag(ctx context.Context, members []MemberInfo, committed []coordinator.Offset) []GroupPartitionInfo {
	owners, offsets := map[TopicPartition]string{}, map[TopicPartition]coordinator.Offset{}
	for _, o := range committed {
		owners[o.Partition], offsets[o.Partition] = "", o
	}
	for _, m := range members {
		for _, tp := range m.Assignment {
			owners[tp] = m.ID
		}
	}
	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithTimeout(ctx, min(lagPatience, time.Until(deadline)/2))
	defer cancel()

	partitions := slices.SortedFunc(maps.Keys(owners), consume.Compare)
	topics, err := c.topicsOf(ctx, partitions)
	infos := make([]GroupPartitionInfo, len(partitions))
	byLeader := map[NodeID][]*GroupPartitionInfo{}
	for i, tp := range partitions {
		info := &infos[i]
		*info = GroupPartitionInfo{Topic: tp.Topic, Partition: tp.Partition, MemberID: owners[tp], Committed: -1, End: -1, Lag: -1}
		leader, exists := route.LeaderOf(topics[tp.Topic], tp.Partition)
		if o, ok := offsets[tp]; ok && !replaced(o, topics) {
			info.Committed = o.At
		}
		switch {
		case err != nil && !exists:
			info.Err = err
		case !exists:
			info.Err = fmt.Errorf("partition %s: %w", tp, ErrUnknownTopic)
		case leader.ID == NoNode:
			info.Err = fmt.Errorf("partition %s: %w", tp, ErrNoLeader)
		default:
			byLeader[leader.ID] = append(byLeader[leader.ID], info)
		}
	}
	var leaders sync.WaitGroup // side by side, so that a silent one holds up no other
	for _, led := range byLeader {
		leaders.Go(func() { c.lookUpLags(ctx, led) })
	}
	leaders.Wait()
	return infos
}

// topicsOf returns the topics of the sorted partitions as some node knows them, which needs no
// controller.
func (c *Client) topicsOf(ctx context.Context, partitions []TopicPartition) (map[string]*replica.Topic, error) {
	names := make([]string, len(partitions))
	for i, tp := range partitions {
		names[i] = tp.Topic
	}
	names = slices.Compact(names)
	md, err := c.router.Metadata(ctx, protocol.MetadataRequest{Topics: names})
	err = cmp.Or(err, md.Refusal(names...))
	topics := make(map[string]*replica.Topic, len(md.Topics))
	for _, t := range md.Topics {
		topics[t.Name] = t
	}
	return topics, err
}

func (c *Client) lookUpLags(ctx context.Context, partitions []*GroupPartitionInfo) {
	var lookUps errgroup.Group
	lookUps.SetLimit(maxOffsetLookUps)
	for _, info := range partitions {
		lookUps.Go(func() error {
			start, end, err := c.offsetRange(ctx, TopicPartition{Topic: info.Topic, Partition: info.Partition})
			if info.Err = err; err == nil {
				info.End, info.Lag = end.At, max(end.At-max(info.Committed, start.At), 0)
			}
			return nil
		})
	}
	_ = lookUps.Wait() // each partition has its own error
}

func (c *Client) offsetRange(ctx context.Context, tp TopicPartition) (start, end Offset, err error) {
	if start, err = c.StartOffset(ctx, tp); err == nil {
		end, err = c.EndOffset(ctx, tp)
	}
	return start, end, err
}
