package raftstore

import (
	"fmt"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/replog/replog/log"
)

// entryLog is the raft.Storage: the entries that are on disk, held in memory. Raft's own
// MemoryStorage would keep a whole snapshot in memory, and reports to a global logger.
type entryLog struct {
	hard    *pb.HardState
	applied func() *pb.SnapshotMetadata

	base, baseTerm uint64 // of the entry before entries[0]
	entries        []*pb.Entry
	snapshotIndex  uint64 // of the snapshot on disk; at least base
}

func (l *entryLog) last() uint64 { return l.base + uint64(len(l.entries)) }

func (l *entryLog) after(index uint64) []*pb.Entry { return l.entries[index-l.base:] }

func (l *entryLog) restart(index, term uint64) {
	l.base, l.baseTerm, l.entries, l.snapshotIndex = index, term, nil, index
}

// add takes in a record. Its entries replace everything from the first one's index on.
func (l *entryLog) add(r record) error {
	if len(r.entries) > 0 {
		first := r.entries[0].GetIndex()
		if first <= l.base || first > l.last()+1 {
			return fmt.Errorf("%w: entry %d does not follow entries %d to %d", log.ErrCorrupt, first, l.base, l.last())
		}
		if first <= l.last() { // Raft may still hold the old ones.
			l.entries = slices.Clip(l.entries[:first-l.base-1])
		}
		l.entries = append(l.entries, r.entries...)
	}
	if commit := r.hard.GetCommit(); commit < l.base || commit > l.last() {
		return fmt.Errorf("%w: commit index %d is outside entries %d to %d", log.ErrCorrupt, commit, l.base, l.last())
	}
	l.hard = r.hard
	return nil
}

// compact notes a new snapshot. It keeps the entries since the one before, so that a follower that
// is a little behind needs no snapshot.
func (l *entryLog) compact(index uint64) {
	l.baseTerm, _ = l.Term(l.snapshotIndex)
	l.entries = slices.Clone(l.after(l.snapshotIndex))
	l.base, l.snapshotIndex = l.snapshotIndex, index
}

func (l *entryLog) InitialState() (*pb.HardState, *pb.ConfState, error) {
	return l.hard, l.applied().GetConfState(), nil
}

func (l *entryLog) FirstIndex() (uint64, error) { return l.base + 1, nil }

func (l *entryLog) LastIndex() (uint64, error) { return l.last(), nil }

func (l *entryLog) Term(index uint64) (uint64, error) {
	switch {
	case index < l.base:
		return 0, raft.ErrCompacted
	case index == l.base:
		return l.baseTerm, nil
	case index > l.last():
		return 0, raft.ErrUnavailable
	default:
		return l.entries[index-l.base-1].GetTerm(), nil
	}
}

func (l *entryLog) Entries(from, to, maxBytes uint64) ([]*pb.Entry, error) {
	if from <= l.base {
		return nil, raft.ErrCompacted
	}
	if to > l.last()+1 {
		return nil, raft.ErrUnavailable
	}
	entries := l.after(from - 1)[:to-from]
	size := uint64(0)
	for i, e := range entries {
		if size += uint64(proto.Size(e)); size > maxBytes && i > 0 {
			return slices.Clip(entries[:i]), nil
		}
	}
	return slices.Clip(entries), nil
}

// Snapshot describes the state as applied, and leaves the data for sendSnapshot to add.
func (l *entryLog) Snapshot() (*pb.Snapshot, error) { return &pb.Snapshot{Metadata: l.applied()}, nil }
