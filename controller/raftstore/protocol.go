package raftstore

import (
	"time"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/keyspace"
	"github.com/replog/replog/internal/rpc"
	"github.com/replog/replog/replica"
)

// The numbers and the names of fields are the wire protocol, and never change.
const (
	methodStatus   rpc.Method[statusRequest, status]        = 1
	methodRaft     rpc.Method[raftBatch, empty]             = 2
	methodSnapshot rpc.Method[snapshotChunk, empty]         = 3
	methodAdmit    rpc.Method[admitRequest, admission]      = 4
	methodOpen     rpc.Method[openRequest, sessionRef]      = 5
	methodRenew    rpc.Method[sessionRef, empty]            = 6
	methodEnd      rpc.Method[sessionRef, empty]            = 7
	methodTxn      rpc.Method[txnRequest, versionResponse]  = 8
	methodGet      rpc.Method[getRequest, controller.Entry] = 9
	methodList     rpc.Method[listRequest, listPage]        = 10
	methodVersion  rpc.Method[sessionRef, versionResponse]  = 11
	methodWatch    rpc.Method[watchRequest, empty]          = 12
	methodDescribe rpc.Method[empty, Quorum]                = 13
	methodChange   rpc.Method[voterChange, empty]           = 14
)

var (
	errNotLeader = errcode.NewRetriable("not_quorum_leader", "not the metadata quorum's leader")
	errBusy      = errcode.NewRetriable("quorum_busy", "the metadata quorum's leader is busy")
)

type empty struct{}

// statusRequest is answered once the voter's status differs from the one named.
type statusRequest struct {
	From          replica.NodeID
	Run, Revision uint64

	// The rest reaches a member that has lost track of the sender, or of the whole quorum.
	Addr    string
	Cluster string
	Roster  *roster
}

// status is what a voter tells everyone about itself. It never changes in place.
type status struct {
	ID       memberID
	Run      uint64 // random for each opening of the store
	Revision uint64
	Cluster  string     // empty while the voter is blank
	Sees     []memberID // while blank: for each voter it lists, the blank directory it finds there
	Roster   roster
	Role     role
}

// role is a voter's place in the current term.
type role struct {
	Term     uint64
	Leader   memberID // 0 if none is known
	Serving  bool     // it leads, and has applied everything from earlier terms
	Electing bool     // it has voted and awaits the result

	// The end of its log. Set only without a leader, so that writes do not change the status.
	LastTerm, LastIndex uint64
}

// raftBatch comes with Raft messages as its payload, each a frame.
type raftBatch struct {
	Cluster string
}

// snapshotChunk comes with a piece of a snapshot as its payload.
type snapshotChunk struct {
	Cluster  string
	Transfer uint64
	Offset   int
	Message  []byte // on the last chunk: the Raft message that the snapshot belongs in
}

// admitRequest is answered once Member votes, or at once if it is not to. For a node that cannot
// vote, Member is 0.
type admitRequest struct {
	Member memberID
	Run    uint64
	Addr   string
	Listed bool // the node's own Config.Voters has it
}

type admission struct {
	Votes bool
	Again bool // its address is yet to be recorded
}

// voterChange is answered once it is done. It is safe to repeat.
type voterChange struct {
	Node   replica.NodeID
	Addr   string
	Remove bool
	Since  uint64 // a Quorum.Version from before the first attempt
}

type openRequest struct {
	Timeout time.Duration
}

type sessionRef struct {
	Session keyspace.SessionID
}

// txnRequest is safe to repeat. A session runs one transaction at a time in each of its slots, with
// rising sequence numbers, and the quorum remembers the last result of each slot.
type txnRequest struct {
	Session  keyspace.SessionID
	Slot     int
	Sequence uint64
	Ops      []controller.Op
}

type versionResponse struct {
	Version int64
}

type getRequest struct {
	Session keyspace.SessionID
	Key     string
}

type listRequest struct {
	Session    keyspace.SessionID
	Dir, After string
}

type listPage struct {
	Entries []controller.Entry
	More    bool
}

// watchRequest is answered once a key under Dir may have been created or deleted after Since.
type watchRequest struct {
	Session keyspace.SessionID
	Dir     string
	Since   int64
}
