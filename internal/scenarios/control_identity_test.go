package scenarios_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/controller"
	"github.com/replog/replog/controller/memstore"
	"github.com/replog/replog/internal/fsio"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replogtest"
	"github.com/replog/replog/transport"
)

// nodeConfigs remembers each node's last Config, so that a test can start a node of its own.
type nodeConfigs map[replog.NodeID]replog.Config

func (n nodeConfigs) cluster() replogtest.Config {
	return replogtest.Config{Configure: func(cfg *replog.Config) { n[cfg.ID] = *cfg }}
}

// startTwin starts a node like the one of that ID, but on another port and disk.
func (n nodeConfigs) startTwin(t *testing.T, id replog.NodeID, storage log.Storage) *replog.Node {
	t.Helper()
	cfg := n[id]
	cfg.Addr, cfg.AdvertiseAddr, cfg.Storage = "twin:7400", "twin:7400", storage
	return startOwnNode(t, cfg)
}

func startOwnNode(t *testing.T, cfg replog.Config) *replog.Node {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	node, err := replog.Start(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = node.Close() })
	return node
}

// filesUnder returns the contents of every file under dir, by path.
func filesUnder(t *testing.T, storage log.Storage, dir string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for paths := []string{dir}; len(paths) > 0; paths = paths[1:] {
		names, err := storage.List(paths[0])
		if err != nil {
			files[paths[0]], err = fsio.ReadFile(storage, paths[0])
			require.NoError(t, err)
		}
		for _, name := range names {
			paths = append(paths, filepath.Join(paths[0], name))
		}
	}
	return files
}

func writeFiles(t *testing.T, storage log.Storage, files map[string][]byte) {
	t.Helper()
	for path, data := range files {
		require.NoError(t, fsio.MkdirAll(storage, filepath.Dir(path)))
		require.NoError(t, fsio.WriteFile(storage, path, data))
	}
}

func copyDirectory(t *testing.T, c *replogtest.Cluster, id replog.NodeID) log.Storage {
	t.Helper()
	copied := log.NewMemStorage()
	writeFiles(t, copied, filesUnder(t, c.Storage(id), "data"))
	return copied
}

// logDir returns where a node keeps partition 0 of a topic.
func logDir(t *testing.T, c *replogtest.Cluster, topic string) string {
	t.Helper()
	info, err := c.Client().DescribeTopic(t.Context(), topic)
	require.NoError(t, err)
	return filepath.Join("data", info.ID.String()+"-0")
}

func TestSecondNodeWithALiveIDIsRefused(t *testing.T) {
	configs := nodeConfigs{}
	onBothStores(t, configs.cluster(), func(t *testing.T, c *replogtest.Cluster) {
		for _, id := range threeNodes() {
			before := nodeRecord(t, c, id)
			twin := configs.startTwin(t, id, log.NewMemStorage())
			require.ErrorIs(t, twin.Ready(within(t, time.Minute)), replog.ErrDuplicateNodeID)
			require.ErrorIs(t, twin.Err(), replog.ErrDuplicateNodeID)
			require.Equal(t, before, nodeRecord(t, c, id))
			require.NoError(t, c.Node(id).Err())
		}
	})
}

func TestNodeReplacedByACopyOfItsDirectoryStops(t *testing.T) {
	configs := nodeConfigs{}
	onBothStores(t, configs.cluster(), func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "orders", replog.TopicConfig{})
		want := send(t, c.Client(), "orders", "in the copy")
		c.Stop(2)
		copied := copyDirectory(t, c, 2)
		c.Restart(2)
		c.WaitISR("orders", 0, threeNodes()...)
		want = append(want, send(t, c.Client(), "orders", "not in the copy")...)

		twin := configs.startTwin(t, 2, copied)
		time.Sleep(time.Minute)
		require.ErrorIs(t, errors.Join(c.Node(2).Err(), twin.Err()), replog.ErrDuplicateNodeID)
		require.True(t, c.Node(2).Err() == nil || twin.Err() == nil, "both stopped; the twin with: %v", twin.Err())
		c.WaitISR("orders", 0, threeNodes()...)
		require.Equal(t, want, readAll(t, c.Client(), "orders"))
	})
}

// slowWayTo delays what is written to one address.
type slowWayTo struct {
	transport.Transport
	addr string
}

type slowConn struct{ net.Conn }

func (s slowWayTo) Dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := s.Transport.Dial(ctx, addr)
	if err == nil && addr == s.addr {
		conn = slowConn{conn}
	}
	return conn, err
}

func (c slowConn) Write(p []byte) (int, error) {
	time.Sleep(50 * time.Millisecond)
	return c.Conn.Write(p)
}

func TestCopyOfALiveVoterStopsAndDisplacesNobody(t *testing.T) {
	configs := nodeConfigs{}
	cfg := replogtest.Config{Quorum: true, Configure: func(cfg *replog.Config) {
		cfg.Transport = slowWayTo{cfg.Transport, cfg.Voters[2]} // The leader is slow to learn that the original is alive.
		configs[cfg.ID] = *cfg
	}}
	onCluster(t, cfg, func(t *testing.T, c *replogtest.Cluster) {
		c.Stop(2)
		copied := copyDirectory(t, c, 2)
		c.Restart(2)
		before := nodeRecord(t, c, 2)

		twin := configs.startTwin(t, 2, copied)
		time.Sleep(time.Minute)
		require.ErrorIs(t, twin.Err(), replog.ErrDuplicateNodeID)
		require.NoError(t, c.Node(2).Err())
		require.Equal(t, before, nodeRecord(t, c, 2))
	})
}

func TestNodeGivenAnEmptyOrForeignStoreStopsAndKeepsItsLogs(t *testing.T) {
	configs := nodeConfigs{}
	onCluster(t, configs.cluster(), func(t *testing.T, c *replogtest.Cluster) {
		id := createTopic(t, c, "orders", replog.TopicConfig{ReplicationFactor: 1})[0]
		want, dir := send(t, c.Client(), "orders", "kept"), logDir(t, c, "orders")
		c.Stop(id)
		before := filesUnder(t, c.Storage(id), dir)

		empty, foreign := memstore.New(), memstore.New()
		require.NoError(t, startOwnNode(t, replog.Config{ID: 9, Dirs: []string{"data"}, Storage: log.NewMemStorage(), Store: foreign}).Ready(t.Context()))
		for _, tc := range []struct {
			store controller.Store
			says  string
		}{{empty, "store is empty"}, {foreign, "belongs to cluster"}, {nil, "store is empty"}} {
			cfg := configs[id]
			cfg.Store = tc.store
			err := startOwnNode(t, cfg).Ready(within(t, time.Minute))
			require.ErrorIs(t, err, replog.ErrWrongCluster)
			require.ErrorContains(t, err, tc.says)
			require.Equal(t, before, filesUnder(t, c.Storage(id), dir))
		}
		c.Restart(id)
		require.Equal(t, want, readAll(t, c.Client(), "orders"))
	})
}

func TestDamagedMetadataIsNamedDeletesNoLogAndHealsWhenRestored(t *testing.T) {
	for _, dir := range []string{"cluster", "nodes", "topics", "partitions"} {
		configs := nodeConfigs{}
		onCluster(t, configs.cluster(), func(t *testing.T, c *replogtest.Cluster) {
			createTopic(t, c, "orders", replog.TopicConfig{})
			want := send(t, c.Client(), "orders", "kept")
			for _, id := range threeNodes() {
				c.Stop(id)
			}
			session, err := configs[1].Store.NewSession(t.Context(), time.Hour)
			require.NoError(t, err)
			entries, err := session.List(t.Context(), dir)
			require.NoError(t, err)
			set := func(value []byte) {
				_, err := session.Txn(t.Context(), controller.Op{Kind: controller.OpPut, Key: entries[0].Key, Value: value})
				require.NoError(t, err)
			}

			set([]byte("scrambled"))
			node := startOwnNode(t, configs[1])
			require.ErrorContains(t, node.Ready(within(t, time.Minute)), fmt.Sprintf("metadata key %q cannot be read", entries[0].Key))
			set(entries[0].Value)
			require.NoError(t, node.Ready(within(t, time.Minute)))
			require.NoError(t, node.Close())
			for _, id := range threeNodes() {
				c.Restart(id)
			}
			c.WaitISR("orders", 0, threeNodes()...)
			require.Equal(t, want, readAll(t, c.Client(), "orders"))
		})
	}
}

// slowNames is a transport on which no name resolves until it is told so.
type slowNames struct {
	transport.Transport
	resolving *atomic.Bool
}

func (s slowNames) Dial(ctx context.Context, addr string) (net.Conn, error) {
	if !s.resolving.Load() {
		return nil, &net.DNSError{Err: "no such host", Name: addr, IsNotFound: true}
	}
	return s.Transport.Dial(ctx, addr)
}

func TestClusterFormsAgainOnNewAddressesThatResolveLate(t *testing.T) {
	var resolving atomic.Bool
	var site string
	configs := nodeConfigs{}
	address := func(id replog.NodeID) string { return fmt.Sprintf("%s-%d:7400", site, id) }
	move := func(cfg *replog.Config) {
		cfg.Addr = address(cfg.ID)
		for id := range cfg.Voters {
			cfg.Voters[id] = address(id)
		}
	}
	cfg := replogtest.Config{Configure: func(cfg *replog.Config) {
		site = "old"
		move(cfg)
		configs[cfg.ID] = *cfg
	}}
	onBothStores(t, cfg, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "orders", replog.TopicConfig{})
		want := send(t, c.Client(), "orders", "old")
		for _, id := range threeNodes() {
			c.Stop(id)
		}

		site = "new"
		resolving.Store(false)
		var nodes []*replog.Node
		for _, id := range []replog.NodeID{3, 1, 2} {
			cfg := configs[id]
			move(&cfg)
			cfg.Transport = slowNames{cfg.Transport, &resolving}
			nodes = append(nodes, startOwnNode(t, cfg))
			time.Sleep(5 * time.Second)
		}
		require.ErrorContains(t, nodes[2].Ready(within(t, time.Second)), "no such host")
		resolving.Store(true)
		for _, node := range nodes {
			want = append(want, send(t, node.Client(), "orders", node.Addr())...)
		}
		eventually(t, "the whole ISR", func() bool {
			info, err := nodes[0].Client().DescribeTopic(t.Context(), "orders")
			return err == nil && len(info.Partitions[0].ISR) == 3
		})
		require.Equal(t, want, readAll(t, nodes[0].Client(), "orders"))
	})
}
