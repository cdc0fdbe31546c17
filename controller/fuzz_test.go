package controller

import (
	"context"
	"log/slog"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/fileformat"
	"github.com/replog/replog/internal/wire"
	"github.com/replog/replog/internal/wire/wiretest"
	"github.com/replog/replog/replica"
)

const (
	fuzzSyncRequest byte = iota
	fuzzTopicChange
	fuzzOperation
	fuzzSyncReply
	// From here on, a kind picks the stored key whose value is replaced.
	fuzzStoredKey
)

// memoKey stands among the stored keys for the memo of a log whose topic the store lacks.
const memoKey = "memo"

// fuzzedStory has a topic whose partitions are healthy, moving and leaderless, and a deleted one.
func fuzzedStory(t *testing.T) *story {
	s := newStory(t, 4)
	for _, req := range []TopicChange{
		{Kind: CreateTopic, Name: "gone", ID: replica.TopicID{2}},
		{Kind: DeleteTopic, Name: "gone", ID: replica.TopicID{2}},
		{
			Kind: CreateTopic, Name: "orders", ID: replica.TopicID{1},
			Config: replica.TopicConfig{Partitions: 3, ReplicationFactor: 2}, Replicas: []ids{{1, 2}, {2, 1}, {3, 4}},
		},
	} {
		require.NoError(t, s.request(req))
	}
	s.step(func(d *draft) {
		_, err := d.operate(Operation{Kind: Reassign, Partitions: []replica.TopicPartition{{Topic: "orders", Partition: 1}}, Replicas: []ids{{2, 3}}}, nil)
		require.NoError(t, err)
	})
	s.die(3, 4)
	s.wipe(3)
	s.start(3, replica.Report{})
	return s
}

func addControlSeeds(f *testing.F) {
	id := replica.PartitionID{Topic: replica.TopicID{1}, Partition: 1}
	f.Add(fuzzSyncRequest, wiretest.Encode(f, syncRequest{From: replica.Member{Node: nodeB}, Report: replica.Report{
		Proposals: []replica.Proposal{{Partition: id, Epoch: 2, ISR: []replica.Member{{Node: nodeB, NodeEpoch: 5}}}},
		Replicas:  []replica.Status{{Partition: id, Condition: replica.LostTail, LeaderEpoch: 1, End: 5}},
		Suspect:   []string{"dir4"}, Held: map[string][]replica.PartitionID{"dir4": {id}},
	}}))
	for kind := CreateTopic; kind <= DeleteTopic; kind++ {
		f.Add(fuzzTopicChange, wiretest.Encode(f, TopicChange{Kind: kind, Name: "orders", ID: id.Topic, Config: replica.TopicConfig{Partitions: 4}, Request: 1}))
	}
	f.Add(fuzzTopicChange, wiretest.Encode(f, TopicChange{
		Kind: CreateTopic, Name: "new", ID: replica.TopicID{3}, Config: replica.TopicConfig{Partitions: 1, ReplicationFactor: 2}, Replicas: []ids{{1, 2}},
	}))
	for kind := Reassign; kind <= ForceElection; kind++ {
		f.Add(fuzzOperation, wiretest.Encode(f, Operation{
			Kind: kind, Partitions: []replica.TopicPartition{{Topic: "orders", Partition: 2}}, Replicas: []ids{{1, 3}},
			Topics: []string{"orders"}, Factor: 3, Node: nodeA, BytesPerSecond: 1,
		}))
	}
	config, err := replica.TopicConfig{Partitions: 3, ReplicationFactor: 2}.Resolve()
	require.NoError(f, err)
	c := change{
		Nodes:  []nodeRecord{{Node: replica.Node{ID: nodeA, Epoch: 2, Live: true}, Dirs: []string{"dir1"}, Suspect: []string{"dir1"}}},
		Topics: []topicRecord{{ID: id.Topic, Name: "orders", Config: config, WantedFactor: 3}},
		Partitions: []partitionRecord{{ID: id, State: replica.PartitionState{
			Leader: nodeA, Replicas: ids{1, 2, 3}, ISR: ids{1}, Eligible: ids{2}, Doubtful: ids{3}, Dropped: ids{4}, Move: &replica.Move{},
		}}},
		Deleted: []deletionRecord{{Topic: replica.TopicID{2}, Partitions: 1, Nodes: ids{1}}},
	}
	f.Add(fuzzSyncReply, wiretest.Encode(f, syncReply{Changes: []change{c}}))
	for i, value := range [][]byte{
		wiretest.Encode(f, c.Nodes[0]), wiretest.Encode(f, c.Topics[0]), wiretest.Encode(f, c.Partitions[0]), wiretest.Encode(f, c.Deleted[0]),
		wiretest.Encode(f, registration{Node: c.Nodes[0].Node, Dirs: []string{"dir1"}, Process: "p", SessionTimeout: 1}),
		wiretest.Encode(f, officeRecord{Node: nodeA}), wiretest.Encode(f, fenceRecord{}), wiretest.Encode(f, clusterRecord{ID: "cluster"}),
		wiretest.Encode(f, historyRecord{Terms: []position{{"first", 10}}, Since: 2, Recovered: []recoveredNode{{Node: nodeA, At: position{"lost", 20}}}}),
		wiretest.Encode(f, topicRecord{ID: replica.TopicID{3}, Name: "orders", Config: config}),
	} {
		f.Add(fuzzStoredKey+byte(i), value)
	}
}

// Whatever a node asks, a controller answers or the store holds, the rules come to an end without
// a panic. What a request makes of the metadata can be loaded by the next controller.
func FuzzMessagesAndRecords(f *testing.F) {
	addControlSeeds(f)
	codec := wire.NewCodec()
	f.Fuzz(func(t *testing.T, kind byte, data []byte) {
		s := fuzzedStory(t)
		var (
			report  syncRequest
			request TopicChange
			op      Operation
			reply   syncReply
		)
		switch {
		case kind == fuzzSyncRequest && wire.Decode(codec, data, &report) == nil && s.registered[report.From.Node].Node.Epoch != 0:
			report.From = s.member(report.From.Node)
			s.hear(&report)
		case kind == fuzzTopicChange && wire.Decode(codec, data, &request) == nil && request.Config.Partitions <= 1000: // More are only slow.
			_ = s.request(request)
		case kind == fuzzOperation && wire.Decode(codec, data, &op) == nil:
			d := newDraft(s.image, s.reports)
			if _, err := d.operate(op, nil); err == nil {
				s.step(func(into *draft) { into.change = d.change })
			}
		case kind == fuzzSyncReply && wire.Decode(codec, data, &reply) == nil:
			image := s.image
			for _, c := range reply.Changes {
				image = image.with(c)
			}
			image.update(nodeA, reply.Changes)
			return
		case kind >= fuzzStoredKey:
			keys := []string{
				nodeKey(nodeA), topicKey(replica.TopicID{1}), partitionKey(replica.PartitionID{Topic: replica.TopicID{1}, Partition: 1}),
				deletedKey(replica.TopicID{2}), registrationKey(nodeA), controllerKey, fenceKey, clusterKey, historyKey, memoKey,
			}
			key, stored := keys[int(kind-fuzzStoredKey)%len(keys)], s.storeWithPast(codec)
			stored.values[key] = fileformat.Seal(recordMagic, formatLevel, data)
			checkSuccession(t, codec, stored.clone())
			loadable := s.takeOver(codec, stored.clone()) == nil
			var topic topicRecord
			if wire.Decode(codec, data, &topic) != nil || topic.Config.Partitions <= 1000 {
				s.checkSalvage(codec, stored, loadable)
			}
			return
		default:
			return
		}
		require.NoError(t, s.takeOver(codec, s.store(codec)))
	})
}

// plainSession is a store with one user, which passes every check.
type plainSession struct {
	Session
	values map[string][]byte
}

func (p plainSession) clone() plainSession { return plainSession{values: maps.Clone(p.values)} }

func (p plainSession) Get(_ context.Context, key string) (Entry, error) {
	return Entry{Key: key, Value: p.values[key], Version: 1}, nil
}

func (p plainSession) List(_ context.Context, dir string) (entries []Entry, _ error) {
	for key, value := range p.values {
		if strings.HasPrefix(key, dir+"/") {
			entries = append(entries, Entry{Key: key, Value: value, Version: 1})
		}
	}
	return entries, nil
}

func (p plainSession) Txn(_ context.Context, ops ...Op) (int64, error) {
	for _, op := range ops {
		if op.Kind == OpDelete {
			delete(p.values, op.Key)
		} else if op.Kind != OpCheck {
			p.values[op.Key] = op.Value
		}
	}
	return 1, nil
}

func (s *story) store(codec *wire.Codec) plainSession {
	session := plainSession{values: map[string][]byte{}}
	l := ledger{session: session, codec: codec}
	require.NoError(s.t, l.store(s.t.Context(), s.image.whole()))
	return session
}

// takeOver does with the stored metadata what a new controller does.
func (s *story) takeOver(codec *wire.Codec, session Session) error {
	if _, err := readRoster(s.t.Context(), session, codec); err != nil {
		return err
	}
	l := ledger{session: session, codec: codec}
	image, err := l.load(s.t.Context(), "cluster")
	if err != nil {
		return err
	}
	s.image = image
	announce(slog.New(slog.DiscardHandler), image, s.step((*draft).settleAll))
	s.die(nodeA)
	s.start(nodeA, replica.Report{})
	s.image.update(nodeA, []change{s.image.whole()})
	return nil
}

// storeWithPast adds the records of the cluster as a whole, and a memo.
func (s *story) storeWithPast(codec *wire.Codec) plainSession {
	session, t := s.store(codec), txn{codec: codec}
	put(&t, OpPut, clusterKey, clusterRecord{ID: "cluster"})
	put(&t, OpPut, fenceKey, fenceRecord{Token: "present"})
	put(&t, OpPut, historyKey, historyRecord{Terms: []position{{"first", 10}}})
	put(&t, OpPut, memoKey, topicRecord{ID: replica.TopicID{3}, Name: "later", Config: s.image.named("orders").Config})
	_, err := t.commit(s.t.Context(), session)
	require.NoError(s.t, err)
	return session
}

// checkSuccession demands that taking office fails on a record that cannot be read, and otherwise
// leaves a bounded history that admits the nodes of the last term.
func checkSuccession(t *testing.T, codec *wire.Codec, stored plainSession) {
	last, version, fenceErr := get[fenceRecord](t.Context(), stored, codec, fenceKey)
	_, _, historyErr := get[historyRecord](t.Context(), stored, codec, historyKey)
	_, err := takeOffice(t.Context(), stored, txn{codec: codec}, officeRecord{Node: nodeA})
	if fenceErr != nil || historyErr != nil {
		require.Error(t, err)
		return
	}
	require.NoError(t, err)
	history, _, err := get[historyRecord](t.Context(), stored, codec, historyKey)
	require.NoError(t, err)
	require.LessOrEqual(t, len(history.Terms), maxTerms)
	require.True(t, history.admits(nodeA, position{Token: last.Token, Version: version + last.Skew}))
}

// checkSalvage demands that Salvage writes nothing if it fails, and otherwise keeps to its cluster
// and trusts no leader or ISR. What it makes of sound records can be loaded by the next controller.
func (s *story) checkSalvage(codec *wire.Codec, stored plainSession, sound bool) {
	t := s.t
	survivor := replica.Survey{
		Identity: replica.Identity{Cluster: "cluster", Node: nodeA, Memo: position{"lost", 20}.memo()},
		Logs: []replica.SurveyedLog{{
			Status:   replica.Status{Partition: replica.PartitionID{Topic: replica.TopicID{3}}},
			Replicas: ids{nodeA, nodeB}, Memo: replica.Memo{Version: 20, Data: stored.values[memoKey]},
		}},
	}
	done, err := Salvage(func(dir string) []Entry {
		entries, _ := stored.List(t.Context(), dir) // never fails
		return entries
	}, survivor, ids{nodeB})
	if err != nil {
		require.Zero(t, done)
		return
	}
	cluster, _, err := get[clusterRecord](t.Context(), stored, codec, clusterKey)
	require.NoError(t, err)
	require.Equal(t, survivor.Identity.Cluster, cluster.ID)
	for _, op := range done.Ops {
		if op.Kind == OpPut && strings.HasPrefix(op.Key, partitionsDir+"/") {
			r, err := decode[partitionRecord](codec, Entry{Key: op.Key, Value: op.Value})
			require.NoError(t, err)
			require.Equal(t, replica.NoNode, r.State.Leader)
			require.Empty(t, r.State.ISR)
			require.GreaterOrEqual(t, r.State.LeaderEpoch, int32(salvageGap))
		}
	}
	salvaged := txn{codec: codec, ops: done.Ops}
	put(&salvaged, OpPut, fenceKey, fenceRecord{}) // takeOver has controller epoch 0.
	_, err = salvaged.commit(t.Context(), stored)
	require.NoError(t, err)
	if err := s.takeOver(codec, stored); sound {
		require.NoError(t, err)
	}
}
