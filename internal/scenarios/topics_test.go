package scenarios_test

import (
	"context"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/controller"
	"github.com/replog/replog/replogtest"
)

func describeTopic(t *testing.T, client *replog.Client, name string) replog.TopicInfo {
	t.Helper()
	info, err := client.DescribeTopic(t.Context(), name)
	require.NoError(t, err)
	return info
}

func topicNames(t *testing.T, client *replog.Client) []string {
	t.Helper()
	names, err := client.ListTopics(t.Context())
	require.NoError(t, err)
	return names
}

func awaitRemoval(t *testing.T, c *replogtest.Cluster, id replog.NodeID, dir string) {
	t.Helper()
	eventually(t, fmt.Sprintf("node %d to delete %s", id, dir), func() bool {
		names, err := c.Storage(id).List("data")
		require.NoError(t, err)
		return !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix("data/"+name, dir) })
	})
}

func TestEveryChangeToATopicIsSeenAtOnceThroughEveryNode(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		ctx, client := t.Context(), c.Client()
		want, err := replog.TopicConfig{Partitions: 2, ReplicationFactor: 3, MinInSyncReplicas: 2}.Resolve()
		require.NoError(t, err)
		check := func() {
			for _, id := range threeNodes() {
				info := describeTopic(t, c.Node(id).Client(), "orders")
				require.Equal(t, want, info.Config)
				require.Len(t, info.Partitions, want.Partitions)
				require.Equal(t, []string{"audit", "orders"}, topicNames(t, c.Node(id).Client()))
			}
		}
		require.NoError(t, client.CreateTopic(ctx, "orders", replog.TopicConfig{Partitions: 2}))
		require.NoError(t, client.CreateTopic(ctx, "audit", replog.TopicConfig{}))
		require.ErrorIs(t, client.CreateTopic(ctx, "orders", replog.TopicConfig{}), replog.ErrTopicExists)
		check()
		want.MinInSyncReplicas = 3
		require.NoError(t, client.AlterTopic(ctx, "orders", replog.TopicConfig{MinInSyncReplicas: 3}))
		check()
		want.Partitions = 5
		require.NoError(t, client.GrowTopic(ctx, "orders", 5))
		check()

		send(t, client, "orders", "doomed")
		dir := logDir(t, c, "orders")
		require.NoError(t, client.DeleteTopic(ctx, "orders"))
		for _, id := range threeNodes() {
			require.Equal(t, []string{"audit"}, topicNames(t, c.Node(id).Client()))
			awaitRemoval(t, c, id, dir)
		}
		_, err = client.DescribeTopic(ctx, "orders")
		for _, err := range []error{err, client.DeleteTopic(ctx, "orders"), client.GrowTopic(ctx, "orders", 9), client.AlterTopic(ctx, "orders", want)} {
			require.ErrorIs(t, err, replog.ErrUnknownTopic)
		}
	})
}

func TestNodeLearnsOfAllThatWasChangedWhileItWasDown(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		ctx, client, down := t.Context(), c.Client(), c.Controller()
		createTopic(t, c, "deleted", replog.TopicConfig{})
		send(t, client, "deleted", "doomed")
		dir := logDir(t, c, "deleted")

		c.PowerOff(down)
		require.NoError(t, client.CreateTopic(ctx, "orders", replog.TopicConfig{}))
		require.NoError(t, client.GrowTopic(ctx, "orders", 3))
		require.NoError(t, client.AlterTopic(ctx, "orders", replog.TopicConfig{MinInSyncReplicas: 1}))
		require.NoError(t, client.DeleteTopic(ctx, "deleted"))
		err := client.CreateTopic(within(t, 5*time.Second), "strict", replog.TopicConfig{MinInSyncReplicas: 3})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		want := send(t, client, "orders", "a", "b")

		time.Sleep(3 * time.Minute) // long enough for a deletion that all have carried out to be forgotten
		c.Restart(down)
		awaitRemoval(t, c, down, dir)
		for partition := range int32(3) {
			c.WaitISR("orders", partition, threeNodes()...)
		}
		for _, id := range without(threeNodes(), down) {
			c.Stop(id)
		}
		require.Equal(t, want, readAll(t, client, "orders"))
	})
}

func TestCreationThatCannotMeetMinISRSaysSo(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		c.Stop(3)
		err := c.Client().CreateTopic(within(t, 5*time.Second), "strict", replog.TopicConfig{MinInSyncReplicas: 3})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, replog.ErrNotEnoughReplicas)
		require.Empty(t, topicNames(t, c.Client()))
	})
}

func TestTopicCreatedAgainWhileANodeIsDownNeverShowsTheOldLog(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		client, p := c.NewClient(), newProducer(t, c.NewClient(), replog.ProducerConfig{})
		createTopic(t, c, "orders", replog.TopicConfig{})
		for range 2 { // so that the new topic's leader epoch is lower than any that the clients know
			c.ExpireSession(c.Leader("orders", 0))
			c.WaitISR("orders", 0, threeNodes()...)
		}
		_, err := p.Send(t.Context(), message("orders", "old"))
		require.NoError(t, err)
		require.Equal(t, []string{"old"}, readAll(t, client, "orders"))
		down, dir := c.Leader("orders", 0), logDir(t, c, "orders")

		c.Kill(down)
		require.NoError(t, c.Client().DeleteTopic(t.Context(), "orders"))
		createTopic(t, c, "orders", replog.TopicConfig{MinInSyncReplicas: 1})
		at, err := p.Send(t.Context(), message("orders", "new"))
		require.NoError(t, err)
		require.Zero(t, at.Offset)

		c.Restart(down)
		c.WaitISR("orders", 0, threeNodes()...)
		awaitRemoval(t, c, down, dir)
		for _, id := range without(threeNodes(), down) {
			c.Stop(id)
		}
		require.Equal(t, []string{"new"}, readAll(t, client, "orders"))
	})
}

func TestChangesWhoseRepliesAreLostSucceedOnRetryOrAreReportedUnknown(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		client := c.NewClient()
		c.DropReplies(client)
		err := client.CreateTopic(within(t, 5*time.Second), "abandoned", replog.TopicConfig{})
		require.ErrorIs(t, err, replog.ErrOutcomeUnknown)
		require.False(t, replog.IsRetriable(err))
		require.Equal(t, []string{"abandoned"}, topicNames(t, c.Client()))

		time.AfterFunc(time.Minute, c.Heal)
		require.NoError(t, client.CreateTopic(t.Context(), "orders", replog.TopicConfig{}))
	})
}

func TestChangeThatIsHeldUpOnItsWayToTheControllerUndoesNoLaterOne(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "orders", replog.TopicConfig{})
		inOffice := c.Controller()
		for _, id := range without(threeNodes(), inOffice) {
			change := controller.TopicChange{
				Kind: controller.AlterTopic, Name: "orders", ID: describeTopic(t, c.Client(), "orders").ID,
				Config: replog.TopicConfig{UncleanElection: new(true)}, Request: uint64(id),
			}
			changed, slow := make(chan error, 1), c.Node(id).Broker()
			c.Cut(id, inOffice)
			go func() { changed <- slow.ChangeTopic(t.Context(), change) }()
			require.NoError(t, c.Node(inOffice).Broker().ChangeTopic(t.Context(), change), "the retry through another node")
			require.NoError(t, c.Client().AlterTopic(t.Context(), "orders", replog.TopicConfig{UncleanElection: new(false)}))
			c.Heal()
			require.NoError(t, <-changed)
			time.Sleep(time.Second)
			require.False(t, *describeTopic(t, c.Client(), "orders").Config.UncleanElection)
		}
	})
}

func TestRacingCreationsHaveOneWinner(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		results := make(chan error, 3)
		for _, id := range threeNodes() {
			go func(client *replog.Client) {
				results <- client.CreateTopic(t.Context(), "orders", replog.TopicConfig{})
			}(c.Node(id).Client())
		}
		winners := 0
		for range 3 {
			if err := <-results; err == nil {
				winners++
			} else {
				require.ErrorIs(t, err, replog.ErrTopicExists)
			}
		}
		require.Equal(t, 1, winners)
	})
}

func TestOnlyASendCreatesATopicAndOnlyIfThatIsEnabled(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		_, err := newProducer(t, c.Client(), replog.ProducerConfig{}).Send(t.Context(), message("orders", "a"))
		require.ErrorIs(t, err, replog.ErrUnknownTopic)
		require.Empty(t, topicNames(t, c.Client()))
	})
	enabled := replogtest.Config{Configure: func(cfg *replog.Config) {
		cfg.AutoCreateTopics, cfg.TopicDefaults = true, replog.TopicConfig{Partitions: 4}
	}}
	onBothStores(t, enabled, func(t *testing.T, c *replogtest.Cluster) {
		_, err := c.Client().DescribeTopic(t.Context(), "described")
		require.ErrorIs(t, err, replog.ErrUnknownTopic)
		_, err = c.Client().EndOffset(t.Context(), replog.TopicPartition{Topic: "read"})
		require.ErrorIs(t, err, replog.ErrUnknownTopic)

		c.PowerOff(c.Controller())
		want := send(t, c.Client(), "orders", "a")
		require.Equal(t, want, readAll(t, c.Client(), "orders"))
		require.Len(t, describeTopic(t, c.Client(), "orders").Partitions, 4)
		require.Equal(t, []string{"orders"}, topicNames(t, c.Client()))
	})
}

func TestBadTopicNamesAreRefusedByEveryCall(t *testing.T) {
	cfg := replogtest.Config{Nodes: 1, Configure: func(cfg *replog.Config) { cfg.AutoCreateTopics = true }}
	onCluster(t, cfg, func(t *testing.T, c *replogtest.Cluster) {
		ctx, client := t.Context(), c.Client()
		p := newProducer(t, client, replog.ProducerConfig{})
		for _, name := range []string{"", ".", "..", "../escape", "/escape", `..\escape`, "two words", "nul\x00", "naïve", "\xff", strings.Repeat("a", 250)} {
			_, describeErr := client.DescribeTopic(ctx, name)
			_, sendErr := p.Send(ctx, message(name, "a"))
			for _, err := range []error{
				describeErr, sendErr, client.CreateTopic(ctx, name, replog.TopicConfig{}), client.DeleteTopic(ctx, name),
				client.GrowTopic(ctx, name, 2), client.AlterTopic(ctx, name, replog.TopicConfig{}), c.Node(1).Broker().AutoCreateTopic(ctx, name),
			} {
				require.ErrorIs(t, err, replog.ErrInvalidConfig, "%q", name)
				require.ErrorContains(t, err, "topic name")
			}
		}
		require.Empty(t, topicNames(t, client))
		_, err := c.Storage(1).List("escape")
		require.ErrorIs(t, err, fs.ErrNotExist)

		for _, name := range []string{"...", "-", "quorum", "identity", "Orders", "orders", strings.Repeat("a", 249)} {
			require.Equal(t, send(t, client, name, name), readAll(t, client, name))
		}
	})
}

func TestImpossibleSettingsAreRefusedAtOnceByName(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		for says, cfg := range map[string]replog.TopicConfig{
			"min in-sync replicas 4":             {MinInSyncReplicas: 4},
			"min in-sync replicas 2":             {ReplicationFactor: 1, MinInSyncReplicas: 2},
			"min in-sync replicas -1":            {MinInSyncReplicas: -1},
			"replication factor 4 needs 4 nodes": {ReplicationFactor: 4},
			"the cluster has 3":                  {ReplicationFactor: math.MaxInt},
			"replication factor -1":              {ReplicationFactor: -1},
			"-1 partitions":                      {Partitions: -1},
			"100001 partitions":                  {Partitions: 100_001},
			"sync interval -1s":                  {SyncInterval: -time.Second},
			"segment size 1":                     {SegmentBytes: 1},
			"batch size limit":                   {MaxBatchBytes: 65 << 20},
		} {
			err := c.Client().CreateTopic(t.Context(), "orders", cfg)
			require.ErrorIs(t, err, replog.ErrInvalidConfig, says)
			require.NotErrorIs(t, err, context.DeadlineExceeded, says)
			require.ErrorContains(t, err, says)
		}
		require.Empty(t, topicNames(t, c.Client()))
	})
}

func TestOversizedMessageIsRefusedUntilTheLimitIsRaised(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "orders", replog.TopicConfig{})
		large, p := strings.Repeat("x", 1<<20), newProducer(t, c.Client(), replog.ProducerConfig{})
		_, err := p.Send(t.Context(), message("orders", large))
		require.ErrorIs(t, err, replog.ErrMessageTooLarge)
		require.NotErrorIs(t, err, replog.ErrOutcomeUnknown)

		require.NoError(t, c.Client().AlterTopic(t.Context(), "orders", replog.TopicConfig{MaxBatchBytes: 2 << 20}))
		at, err := p.Send(t.Context(), message("orders", large))
		require.NoError(t, err)
		require.Zero(t, at.Offset)
	})
}

func TestTopicTooLargeForOneTransactionSurvivesItsController(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		const partitions = 2100
		createTopic(t, c, "wide", replog.TopicConfig{Partitions: partitions})
		dead := c.Controller()
		c.Kill(dead)
		c.WaitISR("wide", partitions-1, without(threeNodes(), dead)...)
		for _, p := range describeTopic(t, c.Client(), "wide").Partitions {
			require.Contains(t, without(threeNodes(), dead), p.Leader)
		}
		require.NoError(t, c.Client().DeleteTopic(t.Context(), "wide"))
	})
}
