package replica

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/fileformat"
	"github.com/replog/replog/internal/fsio"
	"github.com/replog/replog/log"
)

func TestNewerFormatRefusesTheStartThoughAnotherDirectoryWorks(t *testing.T) {
	disk := log.NewMemStorage()
	found(t, disk, "new", 1, "red")
	require.NoError(t, fsio.WriteFile(disk, filepath.Join("new", manifestFile), fileformat.Seal(manifestMagic, formatVersion+1, nil)))
	_, err := openOn(t, disk, 1, "blank", "new")
	require.ErrorIs(t, err, log.ErrNewerFormat)
}

func TestAnotherNodesDirectoryRefusesTheStartThoughItFails(t *testing.T) {
	disk := log.NewMemStorage()
	found(t, disk, "neighbour", 2, "red")
	disk.Intercept(func(op log.Op, name string) error {
		if op == log.OpList && name == "neighbour" {
			return errors.New("input/output error")
		}
		return nil
	})
	_, err := openOn(t, disk, 1, "blank", "neighbour")
	require.ErrorContains(t, err, "belongs to node 2")
}

func TestReplicaIsNotWrittenUntilItsDirectoryHasRecordedIt(t *testing.T) {
	disk := log.NewMemStorage()
	m, err := openOn(t, disk, 1, "one", "two")
	require.NoError(t, err)
	disk.Intercept(func(op log.Op, name string) error {
		if op == log.OpWrite && strings.Contains(name, manifestFile) {
			return log.ErrStorageFull
		}
		return nil
	})
	req := AppendRequest{Partition: leadAlone(t, m, 1), Batch: batchOf(t, nil, "x")}
	_, err = m.Append(t.Context(), req)
	require.ErrorIs(t, err, log.ErrStorageFull)

	disk.Intercept(nil)
	_, err = m.Append(t.Context(), req)
	require.NoError(t, err)
}

// leadAlone has node 1 lead a new topic, and returns its first partition.
func leadAlone(t testing.TB, m *Manager, partitions int32) PartitionID {
	config, err := TopicConfig{ReplicationFactor: 1}.Resolve()
	require.NoError(t, err)
	topic, state := NewTopicID(), PartitionState{Epoch: 1, Leader: 1, LeaderEpoch: 1, Replicas: []NodeID{1}, ISR: []NodeID{1}}
	var u Update
	for i := range partitions {
		u.Partitions = append(u.Partitions, Assignment{Partition: PartitionID{Topic: topic, Partition: i}, Config: config, State: state})
	}
	m.Apply(u)
	return PartitionID{Topic: topic}
}

func BenchmarkStatsOf10000Partitions(b *testing.B) {
	m, err := Open(b.Context(), Config{ID: 1, Dirs: []string{"one", "two"}, Storage: log.NewMemStorage()})
	require.NoError(b, err)
	b.Cleanup(func() { _ = m.Close() })
	leadAlone(b, m, 10_000)
	for b.Loop() {
		m.Stats()
	}
}
