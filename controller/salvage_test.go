package controller

import (
	"path"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/wire"
	"github.com/replog/replog/replica"
)

func TestSalvagedMetadataOrdersNoLogDeleted(t *testing.T) {
	config, err := replica.TopicConfig{ReplicationFactor: 1}.Resolve()
	require.NoError(t, err)
	id := replica.PartitionID{Topic: replica.NewTopicID()}
	old := txn{codec: wire.NewCodec()}
	put(&old, OpPut, topicKey(id.Topic), topicRecord{ID: id.Topic, Name: "orders", Config: config})
	put(&old, OpPut, nodeKey(nodeC), nodeRecord{Node: replica.Node{ID: nodeC}, Forgotten: true})
	put(&old, OpPut, partitionKey(id), partitionRecord{ID: id, State: replica.PartitionState{Replicas: ids{nodeA}, ISR: ids{nodeA}, Dropped: ids{nodeB}}})
	entries := func(ops []Op, dir string) (list []Entry) {
		for _, op := range ops {
			if path.Dir(op.Key) == dir {
				list = append(list, Entry{Key: op.Key, Value: op.Value})
			}
		}
		return list
	}

	done, err := Salvage(func(dir string) []Entry { return entries(old.ops, dir) }, replica.Survey{Identity: replica.Identity{Node: nodeA}}, nil)
	require.NoError(t, err)
	partition, err := decode[partitionRecord](old.codec, entries(done.Ops, partitionsDir)[0])
	require.NoError(t, err)
	require.Empty(t, partition.State.Dropped)
	node, err := decode[nodeRecord](old.codec, entries(done.Ops, nodesDir)[0])
	require.NoError(t, err)
	require.False(t, node.Forgotten)
}

func TestSalvageTakesAMissingTopicForDeletedOnlyIfTheMetadataOnceHadIt(t *testing.T) {
	config, err := replica.TopicConfig{ReplicationFactor: 1}.Resolve()
	require.NoError(t, err)
	id, stored := replica.PartitionID{Topic: replica.NewTopicID()}, txn{codec: wire.NewCodec()}
	put(&stored, OpPut, fenceKey, fenceRecord{ControllerEpoch: 2, Token: "present"})
	put(&stored, OpPut, historyKey, historyRecord{Terms: []position{{"first", 10}}})
	put(&stored, OpPut, topicKey(id.Topic), topicRecord{ID: id.Topic, Name: "orders", Config: config})
	list := func(dir string) []Entry {
		if dir != path.Dir(fenceKey) {
			return nil
		}
		return []Entry{{Key: fenceKey, Value: stored.ops[0].Value, Version: 100}, {Key: historyKey, Value: stored.ops[1].Value, Version: 11}}
	}
	// The last two are of a past that the quorum lost by running on old copies, and has since overtaken.
	for seen, restored := range map[position]int{{"first", 10}: 0, {"present", 20}: 0, {"first", 20}: 1, {"lost", 20}: 1} {
		log := replica.SurveyedLog{
			Status: replica.Status{Partition: id}, Replicas: ids{nodeA}, Memo: replica.Memo{Version: seen.Version, Data: stored.ops[2].Value},
		}
		done, err := Salvage(list, replica.Survey{Identity: replica.Identity{Node: nodeA, Memo: seen.memo()}, Logs: []replica.SurveyedLog{log}}, nil)
		require.NoError(t, err)
		require.Equal(t, restored, done.Partitions, seen)
		require.Len(t, done.Unknown, 1-restored, seen)
	}
}

func TestSalvageRefusesAMemoThatNoControllerWouldLoad(t *testing.T) {
	id, stored := replica.PartitionID{Topic: replica.NewTopicID()}, txn{codec: wire.NewCodec()}
	put(&stored, OpPut, topicKey(id.Topic), topicRecord{ID: id.Topic, Name: "orders", Config: replica.TopicConfig{Partitions: 1}})
	log := replica.SurveyedLog{Status: replica.Status{Partition: id}, Replicas: ids{nodeA}, Memo: replica.Memo{Version: 1, Data: stored.ops[0].Value}}

	done, err := Salvage(func(string) []Entry { return nil }, replica.Survey{Identity: replica.Identity{Node: nodeA}, Logs: []replica.SurveyedLog{log}}, nil)
	require.ErrorContains(t, err, `topic "orders" has no min ISR`)
	require.Zero(t, done)
}

func TestRecoveryOfOneNodeLeavesThePartitionsWithoutKeysToTheirOwn(t *testing.T) {
	config, err := replica.TopicConfig{Partitions: 2, ReplicationFactor: 1}.Resolve()
	require.NoError(t, err)
	topic, store, codec := replica.NewTopicID(), plainSession{values: map[string][]byte{}}, wire.NewCodec()
	backup := txn{codec: codec}
	put(&backup, OpPut, topicKey(topic), topicRecord{ID: topic, Name: "orders", Config: config})
	_, err = backup.commit(t.Context(), store)
	require.NoError(t, err)
	list := func(dir string) []Entry {
		entries, _ := store.List(t.Context(), dir) // never fails
		return entries
	}
	holders := ids{nodeA, nodeB}
	for i, node := range holders {
		log := replica.SurveyedLog{Status: replica.Status{Partition: replica.PartitionID{Topic: topic, Partition: int32(i)}}, Replicas: ids{node}}
		s := newSalvage(replica.Survey{Identity: replica.Identity{Node: node}, Logs: []replica.SurveyedLog{log}})
		require.NoError(t, s.load(list, fenceRecord{}, 1))
		require.NoError(t, s.revise(0, s.amongAll))
		_, err = s.commit(t.Context(), store)
		require.NoError(t, err)
	}
	for i, node := range holders {
		r, _, err := get[partitionRecord](t.Context(), store, codec, partitionKey(replica.PartitionID{Topic: topic, Partition: int32(i)}))
		require.NoError(t, err)
		require.Equal(t, ids{node}, r.State.Replicas)
	}
}
