package scenarios_test

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
	"github.com/replog/replog/replogtest"
)

var errDisk = errors.New("input/output error")

// twoDisks gives each node the directories "a" and "b", which a node's topics take in turn.
func twoDisks(nodes int) replogtest.Config {
	return replogtest.Config{Nodes: nodes, Configure: func(cfg *replog.Config) { cfg.Dirs = []string{"a", "b"} }}
}

func onDisk(dir, name string) bool {
	return name == dir || strings.HasPrefix(name, dir+string(filepath.Separator))
}

// breakDisk fails every operation in a directory.
func breakDisk(disk *log.MemStorage, dir string) {
	disk.Intercept(func(_ log.Op, name string) error {
		if onDisk(dir, name) {
			return errDisk
		}
		return nil
	})
}

// fillDisk has the writes in some directories fail for lack of room.
func fillDisk(disk *log.MemStorage, dirs ...string) {
	disk.Intercept(func(op log.Op, name string) error {
		if op == log.OpWrite && slices.ContainsFunc(dirs, func(dir string) bool { return onDisk(dir, name) }) {
			return log.ErrStorageFull
		}
		return nil
	})
}

// unmountDisk hides a stopped node's directory, and returns what puts it back over whatever has
// taken its place.
func unmountDisk(t *testing.T, c *replogtest.Cluster, id replog.NodeID, dir string) (mount func()) {
	require.NoError(t, c.Storage(id).Rename(dir, "away-"+dir))
	return func() {
		require.NoError(t, c.Storage(id).Remove(dir))
		require.NoError(t, c.Storage(id).Rename("away-"+dir, dir))
	}
}

// disksHolding returns the directories in which a node has a log of a topic's partition 0.
func disksHolding(t *testing.T, c *replogtest.Cluster, id replog.NodeID, topic string) (dirs []string) {
	t.Helper()
	info, err := c.Client().DescribeTopic(t.Context(), topic)
	require.NoError(t, err)
	for _, dir := range []string{"a", "b"} {
		if names, _ := c.Storage(id).List(dir); slices.Contains(names, replica.PartitionID{Topic: info.ID}.String()) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// topicPerDisk creates the topics "in-a" and "in-b", on the same nodes with the same leader, and
// writes "old" to both.
func topicPerDisk(t *testing.T, c *replogtest.Cluster, cfg replog.TopicConfig, nodes ...replog.NodeID) {
	t.Helper()
	for _, dir := range []string{"a", "b"} {
		require.NoError(t, c.Client().CreateTopicOn(t.Context(), "in-"+dir, cfg, [][]replog.NodeID{nodes}))
		send(t, c.Client(), "in-"+dir, "old")
		for _, id := range nodes {
			require.Equal(t, []string{dir}, disksHolding(t, c, id, "in-"+dir))
		}
	}
}

func diskStates(node *replog.Node) (states []replog.DirState) {
	for _, dir := range node.Stats().Dirs {
		states = append(states, dir.State)
	}
	return states
}
