package prometheus

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/replog/replog"
	"github.com/replog/replog/coordinator"
)

// maxGroupsAtOnce bounds the groups that one scrape is measuring.
const maxGroupsAtOnce = 32

// collectGroups reports the groups that this node coordinates, so that each is reported once across
// the cluster. It returns false if it had to leave something out.
func (c *Collector) collectGroups(out chan<- prometheus.Metric) (complete bool) {
	ctx, cancel := context.WithTimeout(context.Background(), c.lagTimeout)
	defer cancel()
	names, complete := c.coordinated(ctx)
	var gaps atomic.Bool
	var measuring errgroup.Group
	measuring.SetLimit(maxGroupsAtOnce)
	for _, name := range names {
		measuring.Go(func() error {
			if ctx.Err() != nil || !c.collectGroup(ctx, name, out) {
				gaps.Store(true)
			}
			return nil
		})
	}
	_ = measuring.Wait() // none returns an error
	return complete && !gaps.Load()
}

func (c *Collector) coordinated(ctx context.Context) (names []string, complete bool) {
	broker := c.node.Broker()
	if !broker.Confirmed() { // Another node may have taken its groups over.
		return nil, false
	}
	image, _ := broker.Metadata()
	topic := image.Topic(coordinator.Topic)
	if topic == nil {
		return nil, true
	}
	complete = true
	for i, state := range topic.Partitions {
		if state.Leader != c.node.ID() {
			continue
		}
		groups, err := broker.ListGroups(ctx, int32(i))
		complete = complete && err == nil
		for _, group := range groups {
			names = append(names, group.Group)
		}
	}
	return names, complete
}

func (c *Collector) collectGroup(ctx context.Context, name string, out chan<- prometheus.Metric) (complete bool) {
	info, err := c.node.Client().DescribeGroup(ctx, name)
	if err != nil {
		return errors.Is(err, replog.ErrUnknownGroup)
	}
	if info.Coordinator != c.node.ID() { // It has just moved.
		return true
	}
	out <- sample(c.members, gauge, float64(len(info.Members)), name)
	complete = true
	for _, p := range info.Partitions {
		if p.Err == nil {
			out <- sample(c.lag, gauge, float64(p.Lag), name, p.Topic, strconv.Itoa(int(p.Partition)))
		} else if !errors.Is(p.Err, replog.ErrUnknownTopic) {
			complete = false
		}
	}
	return complete
}
