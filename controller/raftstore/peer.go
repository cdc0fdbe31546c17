package raftstore

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/rpc"
	"github.com/replog/replog/replica"
)

const (
	// Raft repeats what is lost, so a full queue drops messages.
	maxQueuedMessages = 1024
	maxBatchBytes     = 1 << 20
)

// peer is the way to another voter.
type peer struct {
	node   replica.NodeID
	addr   string
	client *rpc.Client

	outbox       chan []byte   // Raft messages, each a frame
	woken        chan struct{} // cuts short the pause before the next dial
	snapshotting atomic.Bool
}

func (s *Store) newPeer(node replica.NodeID) *peer {
	addr := s.cfg.Voters[node]
	return &peer{
		node: node, addr: addr, client: rpc.NewClient(s.cfg.Transport, addr, s.rpcOptions()),
		outbox: make(chan []byte, maxQueuedMessages), woken: make(chan struct{}, 1),
	}
}

func (p *peer) wake() {
	select {
	case p.woken <- struct{}{}:
	default:
	}
}

// follow keeps the board up to date with a voter's status.
func (s *Store) follow(p *peer) {
	pace := backoff.Backoff{Min: 2 * time.Millisecond, Max: 200 * time.Millisecond}
	req := statusRequest{From: s.cfg.ID}
	for s.ctx.Err() == nil {
		st, _, err := rpc.Call(s.ctx, p.client, methodStatus, &req)
		if err == nil {
			req.Run, req.Revision = st.Run, st.Revision
			s.board.post(p.node, p.vet(st))
			pace.Reset()
			continue
		}
		// A broken connection says little. The redial tells whether the voter is gone.
		broke := req.Run != 0 && errors.Is(err, errcode.ErrOutcomeUnknown)
		req.Run = 0
		if broke {
			continue
		}
		s.board.post(p.node, report{err: err})
		pause(s.ctx, pace.Next(), p.woken)
	}
}

func (p *peer) vet(st *status) report {
	if st.ID.node() != p.node {
		return report{err: fmt.Errorf("node %d answers at its address %s", st.ID.node(), p.addr)}
	}
	return report{status: st}
}

// deliver sends the Raft messages queued for a voter.
func (s *Store) deliver(p *peer) {
	for {
		var batch []byte
		select {
		case batch = <-p.outbox:
		case <-s.ctx.Done():
			return
		}
		for len(p.outbox) > 0 && len(batch) < maxBatchBytes {
			batch = append(batch, <-p.outbox...)
		}
		if rpc.Notify(s.ctx, p.client, methodRaft, &raftBatch{Cluster: s.cluster()}, batch) != nil {
			for range len(p.outbox) { // They have waited for a failed dial, and are stale.
				<-p.outbox
			}
		}
	}
}

// pause waits for d, or less if ctx ends or early is ready.
func pause(ctx context.Context, d time.Duration, early <-chan struct{}) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-early:
	case <-ctx.Done():
	}
}
