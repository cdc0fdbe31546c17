package controller_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/replica"
)

func TestDryRunIsJudgedAndChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		agent := startAgent(t, 1, newStore(t), nil)
		require.NoError(t, agent.Ready(t.Context()))
		orders := creation("orders")
		require.NoError(t, agent.ChangeTopic(t.Context(), orders))
		synctest.Wait()
		before, _ := agent.Image()
		try := func(change controller.TopicChange) error {
			change.DryRun = true
			return agent.ChangeTopic(t.Context(), change)
		}
		of := func(kind controller.ChangeKind, config replica.TopicConfig) controller.TopicChange {
			return controller.TopicChange{Kind: kind, Name: orders.Name, ID: orders.ID, Config: config}
		}
		require.NoError(t, try(creation("new")))
		require.NoError(t, try(of(controller.AlterTopic, replica.TopicConfig{Retention: time.Hour})))
		require.NoError(t, try(of(controller.GrowTopic, replica.TopicConfig{Partitions: 2})))
		require.NoError(t, try(of(controller.DeleteTopic, replica.TopicConfig{})))
		require.ErrorIs(t, try(creation("orders")), replica.ErrTopicExists)
		require.ErrorIs(t, try(of(controller.AlterTopic, replica.TopicConfig{MinInSyncReplicas: 2})), replica.ErrInvalidConfig)
		after, err := agent.Refresh(t.Context())
		require.NoError(t, err)
		require.Equal(t, before.Version, after.Version)
	})
}
