package raftstore

import (
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/replog/replog/internal/wire"
	"github.com/replog/replog/log"
)

// entryContents is what a log entry holds: a command, a change of members, or nothing.
type entryContents struct {
	command   *command
	change    *pb.ConfChangeV2
	amendment amendment // travels as the change's context
}

func decodeEntry(codec *wire.Codec, e *pb.Entry) (c entryContents, err error) {
	switch {
	case e.GetType() == pb.EntryConfChangeV2:
		c.change = &pb.ConfChangeV2{}
		if err = proto.Unmarshal(e.GetData(), c.change); err == nil && len(c.change.GetContext()) > 0 {
			err = wire.Decode(codec, c.change.GetContext(), &c.amendment)
		}
	case len(e.GetData()) > 0:
		c.command = &command{}
		err = wire.Decode(codec, e.GetData(), c.command)
	}
	if err != nil {
		return entryContents{}, fmt.Errorf("%w: %w", log.ErrCorrupt, err)
	}
	return c, nil
}

// applyEntry does all that an entry says, except for Raft's own part of a change of members.
func (m *machine) applyEntry(e *pb.Entry, c entryContents) (outcome, error) {
	m.index, m.term = e.GetIndex(), e.GetTerm()
	if c.command != nil {
		return m.apply(c.command)
	}
	if c.change != nil {
		m.roster = m.roster.amended(m.index, c.amendment)
	}
	return outcome{}, nil
}
