package controller_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/controller/memstore"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/replica"
)

// slowToReport holds back a node's first report.
type slowToReport struct {
	diskless
	release chan struct{}
}

func (s slowToReport) Report() (replica.Report, <-chan struct{}) {
	<-s.release
	return s.diskless.Report()
}

func TestAChangeIsNotJudgedBeforeTheControllerKnowsTheNodeThatAsks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, replicas := memstore.New(), slowToReport{diskless{1}, make(chan struct{})}
		defer func() { require.NoError(t, store.Close()) }()
		agent, err := controller.Start(controller.Config{Store: store, Replicas: replicas})
		require.NoError(t, err)
		defer agent.Shutdown(t.Context())
		synctest.Wait()

		change := controller.TopicChange{Kind: controller.CreateTopic, Name: "t", ID: replica.NewTopicID(), Config: replica.TopicConfig{ReplicationFactor: 1}}
		early := agent.ChangeTopic(t.Context(), change)
		_, earlyOperation := agent.Operate(t.Context(), controller.Operation{Kind: controller.Decommission, Node: 1})
		close(replicas.release)
		require.True(t, errcode.Retriable(early), "%v", early)
		require.True(t, errcode.Retriable(earlyOperation), "%v", earlyOperation)

		require.NoError(t, agent.Ready(t.Context()))
		require.NoError(t, agent.ChangeTopic(t.Context(), change))
	})
}
