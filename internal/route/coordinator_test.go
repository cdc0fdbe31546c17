package route_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/internal/protocol/protocoltest"
	"github.com/replog/replog/internal/route"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

func TestAtCoordinatorRetriesAllButFinalAnswers(t *testing.T) {
	run(t, func(t *testing.T, c *protocoltest.Cluster, r *route.Router) {
		c.Create(coordinator.Topic, 1)
		for _, final := range []error{nil, replica.ErrUnknownTopic, coordinator.ErrRebalancing, coordinator.ErrMemberIDRequired} {
			answers := []error{
				coordinator.ErrNotCoordinator, coordinator.ErrLoading, errcode.ErrOutcomeUnknown, errcode.ErrClosed, log.ErrStorageFailed, final,
			}
			err := r.AtCoordinator(t.Context(), "billing", 0, func(context.Context, protocol.Groups) (err error) {
				err, answers = answers[0], answers[1:]
				return err
			})
			require.Equal(t, final, err)
			require.Empty(t, answers)
		}
	})
}

func TestAtCoordinatorNamesTheLastCauseAndHidesTheNodesClosing(t *testing.T) {
	run(t, func(t *testing.T, c *protocoltest.Cluster, r *route.Router) {
		c.Create(coordinator.Topic, 2)
		err := r.AtCoordinator(within(t, time.Second), "billing", 0, func(context.Context, protocol.Groups) error {
			return fmt.Errorf("node is %w", errcode.ErrClosed)
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, errcode.ErrClosed)
		require.ErrorContains(t, err, "coordinator on node 2")
	})
}

type parkedHeartbeats struct{ protocol.Groups }

func (parkedHeartbeats) Heartbeat(ctx context.Context, _ coordinator.HeartbeatRequest) error {
	<-ctx.Done()
	return ctx.Err()
}

type rebalancing struct{ protocol.Groups }

func (rebalancing) Heartbeat(context.Context, coordinator.HeartbeatRequest) error {
	return coordinator.ErrRebalancing
}

func TestAtCoordinatorLeavesAParkedCallForTheNewCoordinator(t *testing.T) {
	run(t, func(t *testing.T, c *protocoltest.Cluster, r *route.Router) {
		c.Node(1).Groups, c.Node(3).Groups = parkedHeartbeats{}, rebalancing{}
		c.Create(coordinator.Topic, slices.Repeat([]replica.NodeID{1}, 16)...)
		tp := replica.TopicPartition{Topic: coordinator.Topic, Partition: coordinator.PartitionFor("billing", 16)}
		time.AfterFunc(time.Second, func() { c.Elect(tp, 3) })
		err := r.AtCoordinator(within(t, time.Minute), "billing", time.Hour, func(ctx context.Context, groups protocol.Groups) error {
			return groups.Heartbeat(ctx, coordinator.HeartbeatRequest{})
		})
		require.ErrorIs(t, err, coordinator.ErrRebalancing)
	})
}
