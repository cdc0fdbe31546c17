package raftstore

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/internal/keyspace"
	"github.com/replog/replog/internal/wire"
)

const maxPendingRequests = 16 << 10

// leader is the state of a node that serves, for one term. It exists only once the node has
// applied an entry of that term, and only the node's loop touches it.
type leader struct {
	*node
	term uint64

	proposals map[uint64]func(outcome)
	unasked   []func(error) // reads that need a new barrier
	barriers  []*barrier    // oldest first
	reads     int           // how many wait in unasked and barriers
	watches   map[watchKey]dirWatch

	deadlines map[keyspace.SessionID]time.Time // lacks the sessions whose end has been proposed
	lastTick  time.Time
	expiring  bool // a barrier for overdue sessions is under way

	lastChange uint64 // no later than the index of the last change of members proposed
}

// barrier is one round in which a majority confirms that the node still leads.
type barrier struct {
	id    uint64
	index uint64 // what must be applied first; 0 until confirmed
	reads []func(error)
}

func newLeader(n *node, term uint64) *leader {
	l := &leader{
		node: n, term: term, proposals: map[uint64]func(outcome){}, watches: map[watchKey]dirWatch{},
		deadlines: map[keyspace.SessionID]time.Time{}, lastTick: time.Now(), lastChange: n.machine.index,
	}
	for id := range n.machine.sessions {
		l.startTimeout(id)
	}
	return l
}

// resign fails everything that waits. The callers go on to the next leader.
func (l *leader) resign() {
	for _, reply := range l.proposals {
		reply(outcome{err: errNotLeader})
	}
	for _, b := range append(l.barriers, &barrier{reads: l.unasked}) {
		for _, reply := range b.reads {
			reply(errNotLeader)
		}
	}
	for _, w := range l.watches {
		close(w.wake)
	}
}

// onLeader runs start in the node's loop and waits until it, or what it set going, has replied.
func onLeader[T any](ctx context.Context, n *node, start func(l *leader, reply func(T, error))) (T, error) {
	type result struct {
		value T
		err   error
	}
	var none T
	if !n.store.board.own().Role.Serving {
		return none, errNotLeader
	}
	results := make(chan result, 1)
	reply := func(value T, err error) { results <- result{value, err} }
	n.do(ctx, func() {
		switch l := n.leader; {
		case l == nil:
			reply(none, errNotLeader)
		case l.reads+len(l.proposals) >= maxPendingRequests:
			reply(none, errBusy)
		default:
			start(l, reply)
		}
	})
	select {
	case r := <-results:
		return r.value, r.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// read runs look on state that holds every write finished before the call.
func read[T any](ctx context.Context, n *node, look func(*leader) (T, error)) (T, error) {
	return onLeader(ctx, n, func(l *leader, reply func(T, error)) {
		l.afterBarrier(func(err error) {
			var value T
			if err == nil {
				value, err = look(l)
			}
			reply(value, err)
		})
	})
}

// readIn is read for a session that must be alive.
func readIn[T any](ctx context.Context, n *node, id keyspace.SessionID, look func(*leader) (T, error)) (T, error) {
	return read(ctx, n, func(l *leader) (none T, _ error) {
		if l.machine.sessions[id] == nil {
			return none, controller.ErrSessionEnded
		}
		return look(l)
	})
}

// propose puts a command through the log and returns what applying it gave.
func (n *node) propose(ctx context.Context, c command) (outcome, error) {
	c.Proposal = n.lastProposal.Add(1)
	data, err := wire.Append(n.store.codec, nil, &c)
	if err != nil {
		return outcome{}, err
	}
	return onLeader(ctx, n, func(l *leader, reply func(outcome, error)) {
		if err := l.raft.Propose(data); err != nil {
			reply(outcome{}, fmt.Errorf("%w: %w", errBusy, err))
			return
		}
		l.proposals[c.Proposal] = func(out outcome) { reply(out, out.err) }
	})
}

// applied takes note of a command that this leader proposed.
func (l *leader) applied(c *command, out outcome) {
	if out.session != 0 {
		l.startTimeout(out.session)
	}
	for _, id := range c.End {
		delete(l.deadlines, id)
	}
	if reply, ok := l.proposals[c.Proposal]; ok {
		delete(l.proposals, c.Proposal)
		reply(out)
	}
}

func (l *leader) afterBarrier(f func(error)) {
	l.unasked = append(l.unasked, f)
	l.reads++
}

// askBarrier starts one barrier for all the reads that have come since the last. The node must be
// leading: a follower would pass the question on, and take another's leadership for its own.
func (l *leader) askBarrier() {
	if len(l.unasked) == 0 {
		return
	}
	b := &barrier{id: l.lastProposal.Add(1), reads: l.unasked}
	l.barriers, l.unasked = append(l.barriers, b), nil
	l.raft.ReadIndex(binary.BigEndian.AppendUint64(nil, b.id))
}

// passBarriers runs the reads whose barrier is confirmed and applied. A later barrier serves for
// the earlier ones too.
func (l *leader) passBarriers(confirmed []raft.ReadState) {
	for _, state := range confirmed {
		id := binary.BigEndian.Uint64(state.RequestCtx)
		for _, b := range l.barriers[:1+slices.IndexFunc(l.barriers, func(b *barrier) bool { return b.id == id })] {
			b.index = cmp.Or(b.index, state.Index)
		}
	}
	for len(l.barriers) > 0 && l.barriers[0].index != 0 && l.barriers[0].index <= l.machine.index {
		reads := l.barriers[0].reads
		l.barriers[0], l.barriers = nil, l.barriers[1:]
		l.reads -= len(reads)
		for _, run := range reads {
			run(nil)
		}
	}
}
