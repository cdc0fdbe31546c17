package scenarios_test

import (
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
	"github.com/replog/replog/replogtest"
)

// logDirOf returns the directory that holds a partition on each of its nodes.
func logDirOf(t *testing.T, c *replogtest.Cluster, topic string, partition int32) string {
	t.Helper()
	info, err := c.Client().DescribeTopic(t.Context(), topic)
	require.NoError(t, err)
	return filepath.Join("data", replica.PartitionID{Topic: info.ID, Partition: partition}.String())
}

// stallLog hangs one kind of operation under dir until release is called or the test ends. The
// node's metadata is spared.
func stallLog(t *testing.T, disk *log.MemStorage, dir string, stalled log.Op) (release func()) {
	gate := make(chan struct{})
	disk.Intercept(func(op log.Op, name string) error {
		if op == stalled && strings.HasPrefix(name, dir) {
			<-gate
		}
		return nil
	})
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return release
}

// failLogWrites has a log's writes fail as on a full disk, until the interceptor is replaced.
func failLogWrites(disk *log.MemStorage, dir string) {
	disk.Intercept(func(op log.Op, name string) error {
		if op == log.OpWrite && strings.HasPrefix(name, dir) {
			return log.ErrStorageFull
		}
		return nil
	})
}

// editSegment rewrites a log's first segment behind its node's back.
func editSegment(t *testing.T, disk *log.MemStorage, dir string, edit func(f log.File, size int64) error) {
	t.Helper()
	names, err := disk.List(dir)
	require.NoError(t, err)
	for _, name := range names {
		if filepath.Ext(name) == ".log" {
			f, err := disk.Open(filepath.Join(dir, name))
			require.NoError(t, err)
			size, err := f.Size()
			require.NoError(t, err)
			require.NoError(t, edit(f, size))
			require.NoError(t, f.Sync())
			require.NoError(t, f.Close())
			return
		}
	}
	require.FailNow(t, "no segment", "%s holds %v", dir, names)
}

func flipMiddleBit(f log.File, size int64) error { return flipBitAt(f, size/2) }

func flipBitAt(f log.File, pos int64) error {
	var b [1]byte
	if _, err := f.ReadAt(b[:], pos); err != nil {
		return err
	}
	b[0] ^= 0x10
	_, err := f.WriteAt(b[:], pos)
	return err
}

// requireServedBy makes a replica the leader, by restarting the others, and reads it.
func requireServedBy(t *testing.T, c *replogtest.Cluster, topic string, node replog.NodeID, want []string) {
	t.Helper()
	replicas := describePartition(t, c, topic, 0).Replicas
	c.WaitISR(topic, 0, replicas...)
	for tries := 0; c.Leader(topic, 0) != node; tries++ {
		require.Less(t, tries, len(replicas))
		// Elections go by the order of the replicas, so those before the node must be away together.
		others := without(replicas, node)
		for _, id := range others {
			c.Stop(id)
		}
		for _, id := range others {
			c.Restart(id)
		}
		c.WaitISR(topic, 0, replicas...)
	}
	require.Equal(t, want, readAll(t, c.Client(), topic))
}
