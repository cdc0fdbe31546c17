package raftstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/rpc"
	"github.com/replog/replog/internal/wake"
	"github.com/replog/replog/internal/wire"
)

const admitTimeout = 2 * time.Second

var (
	// errRejoining is only for an applicant whose claim to its ID has been checked.
	errRejoining = errcode.NewRetriable("quorum_rejoining", "the node is catching up with the metadata quorum before it votes")
	errUnchecked = fmt.Errorf("%w: the node is only now being given a seat in the metadata quorum", errcode.ErrUnavailable)
)

// keepAdmitted asks each leader, and again after each change of members, what the node is to be.
// So it is the node itself that drives its way to a vote, and one that has died is never promoted.
func (s *Store) keepAdmitted() error {
	becomeReady := sync.OnceFunc(func() { close(s.ready) })
	recognise := sync.OnceFunc(func() { close(s.recognised) })
	for {
		asked, answer, err := s.seekAdmission(recognise)
		if err != nil {
			return err
		}
		changed := func(v *view) bool { return v.leader != asked.leader || v.roster != asked.roster }
		if answer.Votes {
			v, err := s.board.await(s.ctx, func(v *view) bool { return s.board.own().Roster.votes(s.id) || changed(v) })
			if err != nil {
				return err
			} else if !v.reports[s.cfg.ID].status.Roster.votes(s.id) {
				continue
			}
		}
		becomeReady()
		if answer.Again {
			wake.Await(s.ctx, nil, tickInterval)
		} else if _, err := s.board.await(s.ctx, changed); err != nil {
			return err
		}
	}
}

// seekAdmission returns the leader's answer, and the view from before it was asked. It calls
// recognise whenever the leader finds no other process under the node's ID.
func (s *Store) seekAdmission(recognise func()) (*view, *admission, error) {
	pace := backoff.Backoff{Min: 2 * time.Millisecond, Max: 100 * time.Millisecond}
	req := &admitRequest{Member: s.id, Run: s.run, Addr: s.cfg.AdvertiseAddr, Listed: s.cfg.lists(s.cfg.ID)}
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
		answer, err := call(ctx, s, judge.node, methodAdmit, s.admit, req)
		cancel()
		if err == nil || errors.Is(err, errRejoining) {
			recognise()
		}
		if err == nil || errors.Is(err, errcode.ErrDuplicateNode) {
			return v, answer, err
		}
		s.refusal.Store(&err)
		wake.Await(s.ctx, v.stale, pace.Next())
	}
	return nil, nil, s.ctx.Err()
}

// judge returns whom to ask for admission. A duplicate of the leader never finds the leader, whose
// address it takes for its own, so it asks a follower.
func (s *Store) judge(v *view) *reign {
	if v.leader != nil || s.node == nil {
		return v.leader
	}
	for _, st := range v.members() {
		if st.ID != s.id && st.Role.Leader.node() == s.cfg.ID && s.board.own().Role.Leader != s.id {
			return &reign{node: st.ID.node(), ctx: s.ctx}
		}
	}
	return nil
}

// admit takes one step towards making the applicant a voter, and succeeds once it is one, or at
// once if it is not to be.
func (s *Store) admit(ctx context.Context, req *admitRequest) (*admission, error) {
	node := req.Member.node()
	checked := req.Member != 0 && slices.Contains(s.board.view().roster.seated(), node)
	if checked {
		if err := s.checkSoleClaim(ctx, req); err != nil {
			return nil, err
		}
	}
	return read(ctx, s.node, func(l *leader) (*admission, error) {
		r := l.machine.roster
		switch seated := slices.Contains(r.seated(), node); {
		case !seated && req.Listed && s.cfg.lists(node) && !slices.Contains(r.Removed, node):
			l.change(amendment{Node: node, Addr: req.Addr, Invite: true})
			return nil, errUnchecked
		case !seated:
			return &admission{}, nil
		case !checked:
			return nil, errUnchecked
		case r.votes(req.Member):
			moved := req.Addr != "" && req.Addr != r.Addrs[node]
			if moved {
				l.change(amendment{Node: node, Addr: req.Addr})
			}
			return &admission{Votes: true, Again: moved}, nil
		default:
			if changes := l.nextStepFor(req.Member); changes != nil {
				l.change(amendment{Node: node, Addr: req.Addr}, changes...)
			}
		}
		return nil, errRejoining
	})
}

// checkSoleClaim makes sure that the applicant is the process that answers as its node right now.
func (s *Store) checkSoleClaim(ctx context.Context, req *admitRequest) error {
	node := req.Member.node()
	holder, addr := s.board.own(), s.cfg.AdvertiseAddr
	if node != s.cfg.ID {
		p := s.peer(node)
		if p == nil {
			return fmt.Errorf("voter %d does not know the address of node %d", s.cfg.ID, node)
		}
		st, _, err := rpc.Call(ctx, p.client(), methodStatus, &statusRequest{})
		if err == nil {
			err = p.vet(st).err
		}
		if err != nil {
			return fmt.Errorf("voter %d cannot reach voter %d: %w", s.cfg.ID, node, err)
		}
		holder, addr = st, p.route.Load().addr
	}
	if holder.Run != req.Run {
		return fmt.Errorf("%w: another process is alive as voter %d at %s: stop it, or give this node an ID of its own",
			errcode.ErrDuplicateNode, node, addr)
	}
	return nil
}

// nextStepFor returns the changes that bring m nearer to a vote, or nil if there is nothing to do
// but wait. If it replaces its node's voter, the swap is one joint change, so the quorum keeps its size.
func (l *leader) nextStepFor(m memberID) []*pb.ConfChangeSingle {
	r := l.machine.roster
	var changes []*pb.ConfChangeSingle
	switch learner, learning := memberOn(m.node(), r.Learners); {
	case slices.Contains(r.Retired, m):
	case !learning:
		changes = append(changes, confChange(pb.ConfChangeAddLearnerNode, m))
	case learner != m: // The node was wiped again before it had caught up.
		changes = append(changes, confChange(pb.ConfChangeRemoveNode, learner))
	case l.matched(m) >= l.lastChange:
		changes = append(changes, confChange(pb.ConfChangeAddNode, m))
		if former, replaces := memberOn(m.node(), r.Voters); replaces {
			changes = append(changes, confChange(pb.ConfChangeRemoveNode, former))
		}
	}
	return changes
}

// change proposes a change of members, unless one is under way: those who want it ask again. Raft
// also drops it in that case, so every change that commits was decided on the roster before it.
func (l *leader) change(a amendment, changes ...*pb.ConfChangeSingle) {
	if len(l.machine.roster.Outgoing) > 0 || l.lastChange > l.machine.index {
		return
	}
	if len(changes) == 0 { // To Raft, no change at all means the end of a joint one.
		changes = append(changes, confChange(pb.ConfChangeUpdateNode, l.disk.Member))
	}
	data, err := wire.Append(l.store.codec, nil, &a)
	if err == nil && l.raft.ProposeConfChange(&pb.ConfChangeV2{Changes: changes, Context: data}) == nil {
		l.lastChange = l.entries.last() + 1
	}
}

// finishJointChange gives Raft an entry to apply if a joint change has stalled. Raft proposes the end
// of one only on applying an entry, and drops the proposal during a transfer of leadership.
func (l *leader) finishJointChange() {
	if len(l.machine.roster.Outgoing) > 0 && l.machine.index == l.entries.last() {
		_ = l.raft.Propose(nil) // The next tick tries again.
	}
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
