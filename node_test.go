package replog_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/controller/memstore"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replogtest"
	"github.com/replog/replog/transport"
)

// loneConfig is for a node alone, in memory.
func loneConfig() replog.Config {
	return replog.Config{
		Dirs: []string{"data"}, Storage: log.NewMemStorage(), Transport: transport.NewNetwork().Host("node"),
		Logger: slog.New(slog.DiscardHandler),
	}
}

func startNode(t *testing.T, cfg replog.Config) *replog.Node {
	t.Helper()
	node, err := replog.Start(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, node.Close()) })
	return node
}

// runOnce starts a node, adds a record to its topic, closes it, and returns all the topic's values.
func runOnce(t *testing.T, cfg replog.Config, value string) (values []string) {
	t.Helper()
	node := startNode(t, cfg)
	client := node.Client()
	if err := client.CreateTopic(t.Context(), "orders", replog.TopicConfig{}); !errors.Is(err, replog.ErrTopicExists) {
		require.NoError(t, err)
	}
	producer, err := client.NewProducer(replog.ProducerConfig{})
	require.NoError(t, err)
	_, err = producer.Send(t.Context(), replog.Message{Topic: "orders", Value: []byte(value)})
	require.NoError(t, err)
	result, err := client.Fetch(t.Context(), replog.TopicPartition{Topic: "orders"}, replog.Offset{}, replog.FetchOptions{})
	require.NoError(t, err)
	for _, r := range result.Records {
		values = append(values, string(r.Value))
	}
	require.NoError(t, node.Close())
	return values
}

func TestLoneNodeOnRealDiskUsesNoNetworkAndKeepsItsRecords(t *testing.T) {
	// Any call on this transport is a nil dereference.
	cfg := replog.Config{Dirs: []string{filepath.Join(t.TempDir(), "not", "yet made")}, Transport: struct{ transport.Transport }{}}
	require.Equal(t, []string{"a"}, runOnce(t, cfg, "a"))
	require.Equal(t, []string{"a", "b"}, runOnce(t, cfg, "b"))
	node := startNode(t, cfg)
	require.EqualValues(t, 1, node.ID())
	require.Empty(t, node.Addr())
}

func TestLoneNodeCanBeGivenAnAddressLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := loneConfig()
		runOnce(t, cfg, "a")
		cfg.Addr, cfg.Rack, cfg.Endpoints = "node:0", "east", map[string]string{"http": "node:80"}
		node := startNode(t, cfg)
		client, err := replog.Dial(t.Context(), replog.ClientConfig{Addrs: []string{node.Addr()}, Transport: cfg.Transport})
		require.NoError(t, err)
		defer func() { require.NoError(t, client.Close()) }()
		info, err := client.DescribeCluster(t.Context())
		require.NoError(t, err)
		require.Equal(t, []replog.NodeInfo{{ID: 1, Addr: node.Addr(), Rack: "east", Live: true, Endpoints: cfg.Endpoints}}, info.Nodes)
		end, err := client.EndOffset(t.Context(), replog.TopicPartition{Topic: "orders"})
		require.NoError(t, err)
		require.EqualValues(t, 1, end.At)
	})
}

func TestDirectoryThatIsInUseOrSomebodyElsesIsRefusedAndLosesNothing(t *testing.T) {
	root := t.TempDir()
	mine, foreign, file := filepath.Join(root, "mine"), filepath.Join(root, "foreign"), filepath.Join(root, "file")
	require.NoError(t, os.WriteFile(file, []byte("text"), 0o600))
	runOnce(t, replog.Config{ID: 7, Dirs: []string{mine}}, "a")
	runOnce(t, replog.Config{ID: 7, Dirs: []string{foreign}}, "x")
	refused := func(cfg replog.Config, says string) error {
		_, err := replog.Start(t.Context(), cfg)
		require.ErrorContains(t, err, says)
		return err
	}
	require.ErrorIs(t, refused(replog.Config{ID: 8, Dirs: []string{mine}}, "belongs to node 7, not to node 8"), replog.ErrInvalidConfig)
	require.ErrorIs(t, refused(replog.Config{Dirs: []string{mine, foreign}}, foreign), replog.ErrWrongCluster)
	require.ErrorIs(t, refused(replog.Config{Dirs: []string{mine, mine}}, "listed twice"), log.ErrLocked)
	_ = refused(replog.Config{Dirs: []string{file}}, file)

	running := startNode(t, replog.Config{Dirs: []string{mine}})
	require.EqualValues(t, 7, running.ID())
	require.ErrorIs(t, refused(replog.Config{Dirs: []string{mine}}, "in use"), log.ErrLocked)
	require.NoError(t, running.Close())
	require.Equal(t, []string{"a", "b"}, runOnce(t, replog.Config{Dirs: []string{mine}}, "b"))
}

func TestBadConfigIsRefusedByNameAndHoldsNothing(t *testing.T) {
	type voters = map[replog.NodeID]string
	for says, spoil := range map[string]func(*replog.Config){
		"at least one directory":    func(c *replog.Config) { c.Dirs = nil },
		"no empty name":             func(c *replog.Config) { c.Dirs = []string{"data", ""} },
		"node ID -2":                func(c *replog.Config) { c.ID = -2 },
		"needs an ID":               func(c *replog.Config) { c.Voters = voters{1: "a:1", 2: "b:1"} },
		"Store or Voters":           func(c *replog.Config) { c.Store, c.Voters = memstore.New(), voters{1: "a:1"} },
		"Voters has ID 0":           func(c *replog.Config) { c.Voters = voters{0: "a:1"} },
		"voter 2 has no address":    func(c *replog.Config) { c.Voters = voters{1: "a:1", 2: ""} },
		"have the same address":     func(c *replog.Config) { c.Voters = voters{1: "a:1", 2: "a:1"} },
		"node 1 needs an Addr":      func(c *replog.Config) { c.ID, c.Voters = 1, voters{2: "b:1"} },
		"an Addr for others":        func(c *replog.Config) { c.AdvertiseAddr = "a:1" },
		"SessionTimeout 3ns":        func(c *replog.Config) { c.SessionTimeout = 3 },
		"ReplicaLagTime -1s":        func(c *replog.Config) { c.ReplicaLagTime = -time.Second },
		"the limit is 16384":        func(c *replog.Config) { c.Rack = strings.Repeat("r", 1<<15) },
		"TopicDefaults: invalid co": func(c *replog.Config) { c.TopicDefaults.MinInSyncReplicas = 2 },
	} {
		synctest.Test(t, func(t *testing.T) {
			good := loneConfig()
			bad := good
			spoil(&bad)
			_, err := replog.Start(t.Context(), bad)
			require.ErrorIs(t, err, replog.ErrInvalidConfig, says)
			require.ErrorContains(t, err, says)
			require.NoError(t, startNode(t, good).Ready(t.Context()))
		})
	}
}

func TestStartOnATakenAddressReleasesItsDirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := loneConfig()
		cfg.Addr = "node:7400"
		taken, err := cfg.Transport.Listen(cfg.Addr)
		require.NoError(t, err)
		_, err = replog.Start(t.Context(), cfg)
		require.ErrorContains(t, err, cfg.Addr)
		require.NoError(t, taken.Close())
		runOnce(t, cfg, "a")
	})
}

func TestAdvertisingAWildcardAddressIsWarnedOf(t *testing.T) {
	for addr, warned := range map[string]bool{"0.0.0.0:7400": true, "[::]:7400": true, "node:7400": false} {
		synctest.Test(t, func(t *testing.T) {
			var logged bytes.Buffer
			cfg := loneConfig()
			cfg.Addr, cfg.Logger = addr, slog.New(slog.NewTextHandler(&logged, nil))
			require.NoError(t, startNode(t, cfg).Close())
			require.Equal(t, warned, strings.Contains(logged.String(), "set AdvertiseAddr"), addr)
		})
	}
}

func TestStartCancelledAtAnyStepOfRecoveryLeaksAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := loneConfig()
		cfg.Addr = "node:7400"
		runOnce(t, cfg, "a")
		storage, cancelled := cfg.Storage.(*log.MemStorage), 0
		for step, reached := int64(1), true; reached; step++ {
			ctx, cancel := context.WithCancel(t.Context())
			var ops atomic.Int64
			storage.Intercept(func(log.Op, string) error {
				if ops.Add(1) == step {
					cancel()
				}
				return nil
			})
			node, err := replog.Start(ctx, cfg)
			reached = ctx.Err() != nil
			if cancel(); err == nil {
				require.NoError(t, node.Close())
			} else {
				require.ErrorIs(t, err, context.Canceled)
				cancelled++
			}
		}
		require.Greater(t, cancelled, 5)
		require.Equal(t, []string{"a", "b"}, runOnce(t, cfg, "b"))
	})
}

func TestCloseIsSafeTwiceConcurrentlyAndAsTimersFire(t *testing.T) {
	for _, after := range []time.Duration{0, time.Millisecond, time.Second, 5 * time.Second, 30 * time.Second, time.Minute} {
		for _, quorum := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				c := replogtest.NewCluster(t, replogtest.Config{Quorum: quorum})
				require.NoError(t, c.Client().CreateTopic(t.Context(), "orders", replog.TopicConfig{Partitions: 3}))
				time.Sleep(after)
				began := time.Now()
				var closing sync.WaitGroup
				for i := range 9 {
					node := c.Node(replog.NodeID(i%3 + 1))
					closing.Go(func() { assert.NoError(t, node.Close()) })
				}
				closing.Wait()
				require.Less(t, time.Since(began), 5*time.Second)

				node := c.Node(1)
				<-node.Done()
				require.NoError(t, node.Close())
				require.NoError(t, node.Err())
				require.ErrorIs(t, node.Ready(t.Context()), replog.ErrClosed)
				_, err := node.Client().ListTopics(t.Context())
				require.ErrorIs(t, err, replog.ErrClosed)
			})
		}
	}
}

func TestNodeThatWaitsForItsPeersSaysSoAndClosesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := loneConfig()
		cfg.ID, cfg.Voters = 1, map[replog.NodeID]string{1: "node:1", 2: "second:1", 3: "third:1"}
		node := startNode(t, cfg)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		_, callErr := node.Client().ListTopics(ctx)
		for _, err := range []error{callErr, node.Ready(ctx)} {
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.ErrorContains(t, err, "second:1")
			require.NotContains(t, err.Error(), "canceled")
		}

		waiting, began := make(chan error, 2), time.Now()
		go func() { waiting <- node.Ready(t.Context()) }()
		go func() { waiting <- node.Client().CreateTopic(t.Context(), "orders", replog.TopicConfig{}) }()
		synctest.Wait()
		require.NoError(t, node.Close())
		require.ErrorIs(t, <-waiting, replog.ErrClosed)
		require.ErrorIs(t, <-waiting, replog.ErrClosed)
		require.Zero(t, time.Since(began))
	})
}

func TestShutdownOfAnIsolatedNodeEndsWithItsContext(t *testing.T) {
	for _, quorum := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			c := replogtest.NewCluster(t, replogtest.Config{Quorum: quorum})
			require.NoError(t, c.Client().CreateTopic(t.Context(), "orders", replog.TopicConfig{}))
			producer, err := c.Node(1).Client().NewProducer(replog.ProducerConfig{})
			require.NoError(t, err)
			_, err = producer.Send(t.Context(), replog.Message{Topic: "orders"})
			require.NoError(t, err)
			c.Isolate(1)
			require.NoError(t, producer.SendAsync(t.Context(), replog.Message{Topic: "orders"}, nil))

			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			began := time.Now()
			require.Error(t, c.Node(1).Shutdown(ctx), "a send was left undelivered")
			require.Equal(t, time.Second, time.Since(began))
		})
	}
}

func TestShutdownDeliversWhatTheNodesOwnProducersHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := loneConfig()
		runOnce(t, cfg, "a")
		node := startNode(t, cfg)
		producer, err := node.Client().NewProducer(replog.ProducerConfig{Linger: time.Minute})
		require.NoError(t, err)
		require.NoError(t, producer.SendAsync(t.Context(), replog.Message{Topic: "orders", Value: []byte("b")}, nil))
		require.NoError(t, node.Close())
		require.Equal(t, []string{"a", "b", "c"}, runOnce(t, cfg, "c"))
	})
}

func TestNodeWhoseMetadataCannotBeSyncedStopsAndSaysWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := loneConfig()
		node, err := replog.Start(t.Context(), cfg)
		require.NoError(t, err)
		require.NoError(t, node.Ready(t.Context()))
		failure := errors.New("disk on fire")
		cfg.Storage.(*log.MemStorage).Intercept(func(op log.Op, _ string) error {
			if op == log.OpSync {
				return fmt.Errorf("sync: %w", failure)
			}
			return nil
		})
		require.Error(t, node.Client().CreateTopic(t.Context(), "orders", replog.TopicConfig{}))
		<-node.Done()
		require.ErrorIs(t, node.Err(), failure)
		require.ErrorIs(t, node.Ready(t.Context()), failure)
	})
}
