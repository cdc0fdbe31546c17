package replog_test

import (
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/log"
	"github.com/replog/replog/transport"
)

func TestTheDefaultFactorFollowsTheVoters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := transport.NewNetwork()
		config := func(id replog.NodeID, voters map[replog.NodeID]string) replog.Config {
			return replog.Config{
				ID: id, Dirs: []string{"data"}, Addr: fmt.Sprintf("n%d:1", id), Voters: voters,
				Transport: network.Host(fmt.Sprint("n", id)), Storage: log.NewMemStorage(), Logger: slog.New(slog.DiscardHandler),
			}
		}
		lone := config(1, nil)
		first, topics := startNode(t, lone), 0
		factor := func() int {
			time.Sleep(time.Second)
			topics++
			name := fmt.Sprint("topic", topics)
			require.NoError(t, first.Client().CreateTopic(t.Context(), name, replog.TopicConfig{}))
			info, err := first.Client().DescribeTopic(t.Context(), name)
			require.NoError(t, err)
			return info.Config.ReplicationFactor
		}
		require.NoError(t, startNode(t, config(2, map[replog.NodeID]string{1: "n1:1"})).Ready(t.Context()))
		require.Equal(t, 1, factor())
		require.NoError(t, first.Client().AddVoter(t.Context(), 2))
		require.Equal(t, 2, factor())

		require.NoError(t, first.Close())
		lone.Voters = map[replog.NodeID]string{1: "n1:1", 2: "n2:1", 3: "n3:1"}
		first = startNode(t, lone)
		require.NoError(t, startNode(t, config(3, lone.Voters)).Ready(t.Context()))
		require.NoError(t, first.Client().AddVoter(t.Context(), 3))
		require.Equal(t, 3, factor())
		require.NoError(t, first.Client().RemoveVoter(t.Context(), 3))
		require.Equal(t, 2, factor())
	})
}

func TestRecoveryRefusesADirectoryThatIsMissing(t *testing.T) {
	storage := log.NewMemStorage()
	_, err := replog.RecoverQuorum(t.Context(), replog.Config{ID: 1, Dirs: []string{"typo"}, Storage: storage})
	require.ErrorIs(t, err, replog.ErrInvalidConfig)
	_, err = storage.List("typo")
	require.Error(t, err, "it made the directory")
}
