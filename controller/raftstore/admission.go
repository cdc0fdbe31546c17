package raftstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/rpc"
)

const admitTimeout = 2 * time.Second

var errRejoining = errcode.NewRetriable("quorum_rejoining", "the voter is catching up, to take the place of its former self")

// seekAdmission returns once the leader has answered and, on a voter, both know that it votes.
func (s *Store) seekAdmission() error {
	pace := backoff.Backoff{Min: 2 * time.Millisecond, Max: 100 * time.Millisecond}
	for s.ctx.Err() == nil {
		v := s.board.view()
		judge := s.judge(v)
		if judge == nil {
			select {
			case <-v.stale:
			case <-s.ctx.Done():
			}
			continue
		}
		ctx, cancel := context.WithTimeout(judge.ctx, admitTimeout)
		_, err := call(ctx, s, judge.node, methodAdmit, s.admit, &admitRequest{Member: s.id, Run: s.run})
		cancel()
		if errors.Is(err, errcode.ErrDuplicateNode) {
			return err
		}
		if err == nil {
			_, err = s.board.await(s.ctx, func(*view) bool { return !s.cfg.isVoter() || s.board.own().Roster.votes(s.id) })
			return err
		}
		s.refusal.Store(&err)
		pause(s.ctx, pace.Next(), v.stale)
	}
	return s.ctx.Err()
}

// judge returns whom to ask for admission. A duplicate of the leader never finds the leader, whose
// address it takes for its own, so it asks a follower.
func (s *Store) judge(v *view) *reign {
	if v.leader != nil || !s.cfg.isVoter() {
		return v.leader
	}
	for _, st := range v.members() {
		if st.ID != s.id && st.Role.Leader.node() == s.cfg.ID && s.board.own().Role.Leader != s.id {
			return &reign{node: st.ID.node(), ctx: s.ctx}
		}
	}
	return nil
}

// admit takes one step towards making the applicant a voter, and succeeds once it is one.
func (s *Store) admit(ctx context.Context, req *admitRequest) (*empty, error) {
	if req.Member != 0 {
		if err := s.checkSoleClaim(ctx, req); err != nil {
			return nil, err
		}
	}
	return read(ctx, s.node, func(l *leader) (*empty, error) {
		if req.Member == 0 || l.machine.roster.votes(req.Member) {
			return &empty{}, nil
		}
		// Raft drops a change while another is under way, and the applicant asks again.
		if change := l.nextStepFor(req.Member); change != nil && l.raft.ProposeConfChange(change) == nil {
			l.lastChange = l.entries.last() + 1
		}
		return nil, errRejoining
	})
}

// checkSoleClaim makes sure that the applicant is the process that answers as its node right now.
func (s *Store) checkSoleClaim(ctx context.Context, req *admitRequest) error {
	node := req.Member.node()
	holder := s.board.own()
	if node != s.cfg.ID {
		p := s.peers[node]
		if p == nil {
			return fmt.Errorf("node %d is not one of the voters %v", node, s.cfg.voterIDs())
		}
		st, _, err := rpc.Call(ctx, p.client, methodStatus, &statusRequest{})
		if err == nil {
			err = p.vet(st).err
		}
		if err != nil {
			return fmt.Errorf("voter %d cannot reach voter %d: %w", s.cfg.ID, node, err)
		}
		holder = st
	}
	if holder.Run != req.Run {
		return fmt.Errorf("%w: another process is alive as voter %d at %s: stop it, or give this node an ID of its own",
			errcode.ErrDuplicateNode, node, s.cfg.Voters[node])
	}
	return nil
}

// nextStepFor returns the change that brings m nearer to replacing its node's voter, or nil if
// there is nothing to do but wait. The swap is one joint change, so the quorum keeps its size.
func (l *leader) nextStepFor(m memberID) *pb.ConfChangeV2 {
	r := l.machine.roster
	former, known := memberOn(m.node(), r.Voters)
	if !known || len(r.Outgoing) > 0 || slices.Contains(r.Retired, m) || l.lastChange > l.machine.index {
		return nil
	}
	var changes []*pb.ConfChangeSingle
	switch learner, learning := memberOn(m.node(), r.Learners); {
	case !learning:
		changes = append(changes, confChange(pb.ConfChangeAddLearnerNode, m))
	case learner != m: // The node was wiped again before it had caught up.
		changes = append(changes, confChange(pb.ConfChangeRemoveNode, learner))
	case l.matched(m) >= l.lastChange:
		changes = append(changes, confChange(pb.ConfChangeAddNode, m), confChange(pb.ConfChangeRemoveNode, former))
	default:
		return nil
	}
	return &pb.ConfChangeV2{Changes: changes}
}

func confChange(kind pb.ConfChangeType, m memberID) *pb.ConfChangeSingle {
	return &pb.ConfChangeSingle{Type: kind.Enum(), NodeId: new(uint64(m))}
}

// matched returns how much of the leader's log m is known to hold.
func (l *leader) matched(m memberID) (index uint64) {
	l.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if memberID(id) == m {
			index = p.Match
		}
	})
	return index
}
