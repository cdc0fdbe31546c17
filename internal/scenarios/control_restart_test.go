package scenarios_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/fsio"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
	"github.com/replog/replog/replogtest"
)

func TestReturningLeaderServesNoOldLogBeforeItHasHeardOfTheDeletion(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		down := createTopic(t, c, "orders", replog.TopicConfig{})[0]
		send(t, c.Client(), "orders", "old")
		old, err := c.Client().DescribeTopic(t.Context(), "orders")
		require.NoError(t, err)
		dir := logDir(t, c, "orders")
		request := replica.OffsetRequest{Partition: replica.PartitionID{Topic: old.ID}, Kind: replica.OffsetEnd}
		_, err = c.Node(down).Broker().Offset(t.Context(), request)
		require.NoError(t, err)
		stale := c.NewClient()
		require.Equal(t, []string{"old"}, readAll(t, stale, "orders"))

		c.Stop(down)
		require.NoError(t, c.Client().DeleteTopic(t.Context(), "orders"))
		createTopic(t, c, "orders", replog.TopicConfig{})
		want := send(t, c.Client(), "orders", "new")
		c.Isolate(down)
		c.Restart(down)
		require.NotEmpty(t, filesUnder(t, c.Storage(down), dir))
		_, err = c.Node(down).Broker().Offset(t.Context(), request)
		require.Error(t, err)
		result, err := stale.Fetch(within(t, time.Minute), replog.TopicPartition{Topic: "orders"}, replog.Offset{}, replog.FetchOptions{})
		require.NoError(t, err)
		require.Equal(t, want, valuesOf(result.Records))
	})
}

func TestVoterWithADamagedQuorumLogSaysSoAndKeepsItsLogs(t *testing.T) {
	const name = "data/quorum/log"
	onCluster(t, replogtest.Config{Nodes: 1, Quorum: true}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "orders", replog.TopicConfig{})
		want := send(t, c.Client(), "orders", "kept")
		c.Stop(1)
		intact, err := fsio.ReadFile(c.Storage(1), name)
		require.NoError(t, err)
		flipped := append([]byte(nil), intact...)
		flipped[len(flipped)/2] ^= 1
		for _, damaged := range [][]byte{flipped, nil} {
			require.NoError(t, fsio.WriteFile(c.Storage(1), name, damaged))
			_, err := replog.Start(t.Context(), replog.Config{Dirs: []string{"data"}, Storage: c.Storage(1), Logger: slog.New(slog.DiscardHandler)})
			require.ErrorIs(t, err, log.ErrCorrupt)
			require.ErrorContains(t, err, "quorum")
		}
		require.NoError(t, fsio.WriteFile(c.Storage(1), name, intact))
		c.Restart(1)
		require.Equal(t, want, readAll(t, c.Client(), "orders"))
	})
}

func TestNodeClosesJustAsItsSyncAndRetentionFallDue(t *testing.T) {
	for _, after := range []time.Duration{time.Second, 5 * time.Second} {
		onBothStores(t, replogtest.Config{Nodes: 1}, func(t *testing.T, c *replogtest.Cluster) {
			createTopic(t, c, "lazy", replog.TopicConfig{SyncInterval: after})
			createTopic(t, c, "brief", replog.TopicConfig{Retention: after})
			send(t, c.Client(), "brief", "expires")
			want := send(t, c.Client(), "lazy", "kept")
			time.Sleep(after)
			require.NoError(t, c.Node(1).Close())
			c.PowerOff(1)
			c.Restart(1)
			require.Equal(t, want, readAll(t, c.Client(), "lazy"))
		})
	}
}
