package raftstore

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/internal/fileformat"
	"github.com/replog/replog/internal/fsio"
	"github.com/replog/replog/internal/keyspace"
	"github.com/replog/replog/internal/rpc"
	"github.com/replog/replog/internal/wire"
	"github.com/replog/replog/internal/wire/wiretest"
	"github.com/replog/replog/replica"
)

// A kind below these is the number of a method.
const (
	fuzzLogContents byte = iota + 32 // a snapshot and the body of a record
	fuzzLogBytes                     // a header, and all that follows it
	fuzzIdentity
	fuzzContacts
)

// The voter under test starts from a prepared directory, so that seeds can name it.
const (
	fuzzedCluster                    = "fuzzed"
	fuzzedMember  memberID           = 1<<32 | 1
	fuzzedPeer    memberID           = 2<<32 | 1
	fuzzedSession keyspace.SessionID = 1
)

func fuzzedSnapshot(tb testing.TB) []byte {
	m := newMachine([]memberID{fuzzedMember})
	m.open(&openRequest{Timeout: time.Minute})
	m.txn(&txnRequest{Session: fuzzedSession, Sequence: 1, Ops: []controller.Op{put("a/b", "c"), hold("a/d")}})
	snapshot, err := m.freeze().encode(wire.NewCodec())
	require.NoError(tb, err)
	return snapshot
}

func addQuorumSeeds(f *testing.F) {
	marshal := func(m proto.Message) []byte {
		data, err := proto.Marshal(m)
		require.NoError(f, err)
		return data
	}
	txn := txnRequest{Session: fuzzedSession, Slot: 1, Sequence: 2, Ops: []controller.Op{expect("a/e", 0), put("a/b", "e"), hold("a/e")}}
	members := roster{Index: 9, Voters: []memberID{fuzzedMember, fuzzedPeer}, Addrs: map[replica.NodeID]string{2: "n2:1"}}
	entries := []*pb.Entry{
		{Term: new(uint64(1)), Index: new(uint64(2)), Data: wiretest.Encode(f, command{Txn: &txn})},
		{Term: new(uint64(1)), Index: new(uint64(3)), Type: pb.EntryConfChangeV2.Enum(), Data: marshal(&pb.ConfChangeV2{
			Changes: []*pb.ConfChangeSingle{{Type: pb.ConfChangeAddLearnerNode.Enum(), NodeId: new(uint64(fuzzedPeer))}},
			Context: wiretest.Encode(f, amendment{Node: 2, Addr: "n2:1"}),
		})},
	}
	message := func(kind pb.MessageType) []byte {
		return marshal(&pb.Message{
			Type: kind.Enum(), From: new(uint64(fuzzedPeer)), To: new(uint64(fuzzedMember)),
			Term: new(uint64(9)), LogTerm: new(uint64(1)), Index: new(uint64(1)), Commit: new(uint64(1)), Entries: entries,
			Snapshot: &pb.Snapshot{Metadata: &pb.SnapshotMetadata{Index: new(uint64(9)), Term: new(uint64(9)), ConfState: members.confState()}},
		})
	}
	for _, kind := range []pb.MessageType{pb.MsgApp, pb.MsgAppResp, pb.MsgVote, pb.MsgHeartbeat} {
		f.Add(byte(methodRaft), wiretest.Encode(f, raftBatch{Cluster: fuzzedCluster}), appendFrame(nil, message(kind)))
	}
	f.Add(byte(methodSnapshot), wiretest.Encode(f, snapshotChunk{Cluster: fuzzedCluster, Message: message(pb.MsgSnap)}), fuzzedSnapshot(f))
	f.Add(fuzzLogContents, fuzzedSnapshot(f), marshal(&pb.Message{Term: new(uint64(1)), Commit: new(uint64(3)), Entries: entries}))
	f.Add(fuzzLogBytes, wiretest.Encode(f, logHeader{Owner: identity{fuzzedMember, fuzzedCluster}, SnapshotBytes: 1}), fuzzedSnapshot(f))

	add := func(kind byte, data []byte) { f.Add(kind, data, []byte{}) }
	add(byte(methodStatus), wiretest.Encode(f, statusRequest{From: 2, Addr: "n2:1", Cluster: fuzzedCluster, Roster: &members}))
	add(byte(methodAdmit), wiretest.Encode(f, admitRequest{Member: fuzzedPeer, Addr: "n2:1", Listed: true}))
	add(byte(methodChange), wiretest.Encode(f, voterChange{Node: 2, Addr: "n2:1", Since: 1}))
	add(byte(methodOpen), wiretest.Encode(f, openRequest{Timeout: time.Second}))
	add(byte(methodEnd), wiretest.Encode(f, sessionRef{fuzzedSession}))
	add(byte(methodTxn), wiretest.Encode(f, txn))
	add(byte(methodGet), wiretest.Encode(f, getRequest{fuzzedSession, "a/b"}))
	add(byte(methodList), wiretest.Encode(f, listRequest{fuzzedSession, "a", "a/b"}))
	add(byte(methodWatch), wiretest.Encode(f, watchRequest{fuzzedSession, "a", 1}))
	add(fuzzIdentity, wiretest.Encode(f, identity{fuzzedMember, fuzzedCluster}))
	add(fuzzContacts, wiretest.Encode(f, contacts{fuzzedCluster, members}))
}

// Whatever a voter is sent or finds on its disk, it may refuse or stop, but never panics or hangs.
// The calls of sessions cannot stop it.
func FuzzMessagesAndFiles(f *testing.F) {
	addQuorumSeeds(f)
	f.Fuzz(func(t *testing.T, kind byte, data, more []byte) {
		inCluster(t, 1, func(c *cluster) {
			c.prepareDirectory(kind, data, more)
			cfg := c.config(1)
			cfg.Addr = c.voters[1]
			s, err := Open(c.Context(), cfg)
			if err != nil && kind >= fuzzLogContents {
				return
			}
			require.NoError(c, err)
			defer func() { _ = s.Shutdown(c.within(0)) }()
			if kind < fuzzLogContents {
				require.NoError(c, s.Ready(c.within(time.Minute)))
				c.callWith(uint16(kind), data, more)
			}
			se, err := s.NewSession(c.within(2*time.Second), sessionTimeout)
			if err == nil {
				_, err = se.Txn(c.within(time.Second), put("a/b", "later"))
			}
			if kind >= byte(methodOpen) && kind <= byte(methodDescribe) {
				require.NoError(c, err)
			}
		})
	})
}

// prepareDirectory writes the files of voter 1, with valid checksums around the fuzzer's bytes.
func (c *cluster) prepareDirectory(kind byte, data, more []byte) {
	d := &disk{identity: identity{fuzzedMember, fuzzedCluster}, storage: c.disk(1), dir: testDir, codec: wire.NewCodec()}
	require.NoError(c, fsio.MkdirAll(d.storage, d.dir))
	snapshot, body := fuzzedSnapshot(c), &pb.Message{Term: new(uint64(1)), Commit: new(uint64(1))}
	if kind == fuzzLogContents {
		snapshot, _ = data, proto.Unmarshal(more, body)
	}
	file, err := d.draft(snapshot)
	require.NoError(c, err)
	require.NoError(c, file.write(record{hard: &pb.HardState{Term: body.Term, Vote: body.Vote, Commit: body.Commit}, entries: body.GetEntries()}))
	require.NoError(c, d.install(file))
	require.NoError(c, file.f.Close())
	switch kind {
	case fuzzLogBytes:
		err = fsio.WriteFile(d.storage, d.path(logName), slices.Concat(appendFrame(nil, fileformat.Seal(logMagic, formatVersion, data)), more))
	case fuzzIdentity:
		err = fsio.WriteFile(d.storage, d.path(identityName), fileformat.Seal(identityMagic, formatVersion, data))
	case fuzzContacts:
		err = fsio.WriteFile(d.storage, d.path(contactsName), fileformat.Seal(contactsMagic, formatVersion, data))
	}
	require.NoError(c, err)
}

func (c *cluster) callWith(method uint16, control, payload []byte) {
	calls := map[uint16]func(*cluster, []byte, []byte){
		uint16(methodStatus): caller(methodStatus), uint16(methodRaft): caller(methodRaft), uint16(methodSnapshot): caller(methodSnapshot),
		uint16(methodAdmit): caller(methodAdmit), uint16(methodOpen): caller(methodOpen), uint16(methodRenew): caller(methodRenew),
		uint16(methodEnd): caller(methodEnd), uint16(methodTxn): caller(methodTxn), uint16(methodGet): caller(methodGet),
		uint16(methodList): caller(methodList), uint16(methodVersion): caller(methodVersion), uint16(methodWatch): caller(methodWatch),
		uint16(methodDescribe): caller(methodDescribe), uint16(methodChange): caller(methodChange),
	}
	if call := calls[method]; call != nil {
		call(c, control, payload)
	}
}

func caller[Req, Resp any](m rpc.Method[Req, Resp]) func(*cluster, []byte, []byte) {
	return func(c *cluster, control, payload []byte) {
		var req Req
		if wire.Decode(wire.NewCodec(), control, &req) == nil {
			client := rpc.NewClient(c.net.Host("peer"), c.voters[1], rpc.Options{})
			defer func() { _ = client.Close() }()
			_, _, _ = rpc.Call(c.within(time.Second), client, m, &req, payload)
		}
	}
}
