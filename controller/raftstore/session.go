package raftstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/keyspace"
	"github.com/replog/replog/internal/rpc"
	"github.com/replog/replog/internal/wake"
	"github.com/replog/replog/replica"
)

const renewalsPerTimeout = 4

// session is the holder's end of a session.
type session struct {
	store   *Store
	id      keyspace.SessionID
	timeout time.Duration
	slots   chan txnSlot // those not in use

	ctx     context.Context // ends with the session
	end     context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	heard   time.Time // when the last answered keep-alive was sent
	watches map[string]chan struct{}
}

type txnSlot struct {
	index    int
	sequence uint64
}

// NewSession opens a session, waiting until the quorum has a leader or ctx ends. A voter also waits
// until the leader has reached it at its address.
func (s *Store) NewSession(ctx context.Context, timeout time.Duration) (controller.Session, error) {
	if err := keyspace.CheckTimeout(timeout); err != nil {
		return nil, err
	}
	// A duplicate of a voter is about to be stopped, and must not take over the original's registration first.
	if err := s.awaitAdmission(ctx, s.recognised); err != nil {
		return nil, err
	}
	se := &session{store: s, timeout: timeout, slots: make(chan txnSlot, txnSlots), watches: map[string]chan struct{}{}}
	for i := range txnSlots {
		se.slots <- txnSlot{index: i}
	}
	// An attempt whose answer is lost leaves an empty session behind, which expires.
	err := s.withLeader(ctx, func(ctx context.Context, node replica.NodeID) error {
		se.heard = time.Now()
		resp, err := call(ctx, s, node, methodOpen, s.open, &openRequest{Timeout: timeout})
		if err == nil {
			se.id = resp.Session
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	se.ctx, se.end = context.WithCancel(s.ctx)
	if !se.spawn(se.keepAlive) {
		return nil, s.stopped()
	}
	return se, nil
}

// spawn starts a goroutine that both the session and the store wait for. The caller holds se.mu or
// is alone with the session.
func (se *session) spawn(f func()) bool {
	if se.ctx.Err() != nil {
		return false
	}
	se.workers.Add(1)
	started := se.store.spawn(func() {
		defer se.workers.Done()
		f()
	})
	if !started {
		se.workers.Done()
	}
	return started
}

func (se *session) keepAlive() {
	defer se.end()
	s, sent := se.store, se.heard
	for backoff.Sleep(se.ctx, max(se.timeout/renewalsPerTimeout-time.Since(sent), time.Millisecond)) {
		err := s.withLeader(se.ctx, func(ctx context.Context, node replica.NodeID) error {
			sent = time.Now()
			_, err := call(ctx, s, node, methodRenew, s.renew, &sessionRef{Session: se.id})
			return err
		})
		if err != nil {
			return
		}
		se.mu.Lock()
		se.heard = sent
		se.mu.Unlock()
	}
}

// askIn is ask for the lifetime of a session.
func askIn[Req, Resp any](ctx context.Context, se *session, m rpc.Method[Req, Resp], local handler[Req, Resp], req *Req) (*Resp, error) {
	ctx, release := wake.Either(ctx, se.ctx)
	defer release()
	resp, err := ask(ctx, se.store, m, local, req)
	if errors.Is(err, controller.ErrSessionEnded) || se.store.ctx.Err() != nil {
		se.end()
	}
	if err != nil && !isAnswer(err) && se.ctx.Err() != nil {
		return nil, controller.ErrSessionEnded
	}
	return resp, err
}

func (se *session) Get(ctx context.Context, key string) (controller.Entry, error) {
	if err := keyspace.CheckKey(key); err != nil {
		return controller.Entry{}, err
	}
	entry, err := askIn(ctx, se, methodGet, se.store.get, &getRequest{Session: se.id, Key: key})
	if err != nil {
		return controller.Entry{}, err
	}
	return *entry, nil
}

func (se *session) List(ctx context.Context, dir string) ([]controller.Entry, error) {
	if err := keyspace.CheckDir(dir); err != nil {
		return nil, err
	}
	var entries []controller.Entry
	for after := ""; ; after = entries[len(entries)-1].Key {
		page, err := askIn(ctx, se, methodList, se.store.list, &listRequest{Session: se.id, Dir: dir, After: after})
		if err != nil {
			return nil, err
		}
		entries = append(entries, page.Entries...)
		if !page.More || len(page.Entries) == 0 {
			return entries, nil
		}
	}
}

func (se *session) Txn(ctx context.Context, ops ...controller.Op) (int64, error) {
	if err := keyspace.CheckTxn(ops); err != nil {
		return 0, err
	}
	var slot txnSlot
	select {
	case slot = <-se.slots:
	case <-ctx.Done():
		return 0, fmt.Errorf("metadata quorum: waiting for earlier transactions: %w", ctx.Err())
	}
	slot.sequence++
	defer func() { se.slots <- slot }()
	resp, err := askIn(ctx, se, methodTxn, se.store.txn, &txnRequest{Session: se.id, Slot: slot.index, Sequence: slot.sequence, Ops: ops})
	switch {
	case err == nil:
		return resp.Version, nil
	case isAnswer(err):
		return 0, err
	default:
		return 0, fmt.Errorf("transaction %w: %w", errcode.ErrOutcomeUnknown, err)
	}
}

func (se *session) Watch(ctx context.Context, dir string) (<-chan struct{}, error) {
	if err := keyspace.CheckDir(dir); err != nil {
		return nil, err
	}
	now, err := askIn(ctx, se, methodVersion, se.store.version, &sessionRef{Session: se.id})
	if err != nil {
		return nil, err
	}
	se.mu.Lock()
	defer se.mu.Unlock()
	// A watch that is already set covers every change from here on, so callers share it.
	if fired, ok := se.watches[dir]; ok {
		return fired, nil
	}
	fired := make(chan struct{})
	started := se.spawn(func() {
		_, _ = askIn(se.ctx, se, methodWatch, se.store.watch, &watchRequest{Session: se.id, Dir: dir, Since: now.Version})
		se.mu.Lock()
		defer se.mu.Unlock()
		delete(se.watches, dir)
		close(fired)
	})
	if !started {
		return nil, controller.ErrSessionEnded
	}
	se.watches[dir] = fired
	return fired, nil
}

func (se *session) Confirmed() bool {
	se.mu.Lock()
	defer se.mu.Unlock()
	return se.ctx.Err() == nil && time.Since(se.heard) < se.timeout
}

// Close waits for the quorum no longer than the session's timeout, and not at all once most voters
// are known to be down.
func (se *session) Close(ctx context.Context) error {
	se.mu.Lock()
	ended := se.ctx.Err() != nil
	se.end()
	se.mu.Unlock()
	se.workers.Wait()
	if ended {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, se.timeout)
	defer cancel()
	err := se.store.whileQuorumPossible(ctx, func(ctx context.Context) error {
		_, err := ask(ctx, se.store, methodEnd, se.store.end, &sessionRef{Session: se.id})
		return err
	})
	if err != nil {
		return fmt.Errorf("session closed, but left to expire: %w", err)
	}
	return nil
}
