package raftstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/rpc"
	"github.com/replog/replog/internal/wire"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

// idleTimeout is how long a silent connection is kept. Elections do not wait for it.
const idleTimeout = 3 * time.Second

// Store is one node's part in the quorum, and a controller.Store. It comes from Open, and is safe for
// concurrent use.
type Store struct {
	cfg   Config
	id    memberID // 0 on a node that cannot vote
	run   uint64
	codec *wire.Codec
	board *board
	peers atomic.Pointer[map[replica.NodeID]*peer] // only keepPeers changes it

	node   *node       // nil on a node that cannot vote; idle until it first becomes a member
	server *rpc.Server // nil without a listener

	recognised chan struct{} // closed once the leader has found that the node is no duplicate
	ready      chan struct{}
	refusal    atomic.Pointer[error] // why admission last failed
	noRoom     atomic.Bool           // the voter waits for disk space

	ctx     context.Context // its cause is why the store stopped
	stop    context.CancelCauseFunc
	mu      sync.Mutex // orders spawn with the end of ctx
	workers sync.WaitGroup
	done    chan struct{}
}

// Open recovers a voter's data, listens, and returns without waiting for other nodes. ctx bounds
// the opening alone. Damaged data is refused with log.ErrCorrupt, and a later release's with
// log.ErrNewerFormat. Both are left as they are. The Store must be closed.
func Open(ctx context.Context, cfg Config) (*Store, error) {
	cfg = cfg.withDefaults()
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	s := &Store{
		cfg: cfg, run: rand.Uint64() | 1, codec: wire.NewCodec(),
		recognised: make(chan struct{}), ready: make(chan struct{}), done: make(chan struct{}),
	}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	s.board = newBoard(s.ctx, cfg)
	s.peers.Store(&map[replica.NodeID]*peer{})
	err := ctx.Err()
	if err == nil && cfg.mayVote() {
		err = s.openVoter(ctx)
	}
	if err != nil {
		s.stop(err)
		s.release()
		return nil, fmt.Errorf("metadata quorum: %w", err)
	}
	s.start()
	return s, nil
}

func (s *Store) openVoter(ctx context.Context) (err error) {
	if s.node, err = recoverNode(s); err != nil {
		return err
	}
	s.id = s.node.disk.Member
	cluster := s.node.disk.Cluster
	s.board.pin(cluster)
	s.board.change(func(v *view) {
		v.reports[s.cfg.ID] = report{status: &status{ID: s.id, Run: s.run, Cluster: cluster, Roster: *s.node.machine.roster}}
	})
	if err := s.recallContacts(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil || s.cfg.Addr == "" {
		return err
	}
	l, err := s.cfg.Transport.Listen(s.cfg.Addr)
	if err != nil {
		return err
	}
	s.server = s.newServer()
	s.server.Serve(l)
	return nil
}

func (s *Store) start() {
	s.updatePeers(s.board.view())
	s.spawn(s.keepPeers)
	s.spawn(func() { s.stop(s.takePart()) })
	go func() {
		<-s.ctx.Done()
		s.release()
		if err := s.Err(); err != nil {
			s.cfg.Logger.Error("metadata quorum stopped", "err", err)
		}
		close(s.done)
	}()
}

// takePart lives through the store's stages, and returns why it ended.
func (s *Store) takePart() error {
	if s.cluster() == "" {
		if err := s.join(); err != nil {
			return err
		}
	}
	if s.node != nil {
		s.spawn(func() { s.stop(s.runNode()) })
		s.spawn(s.keepContacts)
	}
	s.spawn(func() { s.stop(s.keepAdmitted()) })
	objection := func(v *view) error { return cmp.Or(v.verdict(s.id), s.checkReachable(v)) }
	v, err := s.board.await(s.ctx, func(v *view) bool { return v.successor != "" || objection(v) != nil })
	switch {
	case err != nil:
		return err
	case v.successor != "":
		return s.giveWay(v.successor)
	}
	return objection(v)
}

// join finds or founds the cluster. A founder saves it before it tells anyone.
func (s *Store) join() error {
	o, err := s.findOrigin()
	if err == nil && o.founders != nil {
		err = s.node.adopt(o)
	}
	if err != nil {
		return err
	}
	s.board.pin(o.cluster)
	if s.node != nil && o.founders == nil {
		s.board.publish(func(st *status) { st.Cluster, st.Sees = o.cluster, nil })
	}
	return nil
}

// runNode runs Raft from when the node is first a member. Until then its directory is tied to no
// cluster, so a remote user needs nothing but a restart to follow a recovery.
func (s *Store) runNode() error {
	if s.node.disk.Cluster == "" {
		v, err := s.board.await(s.ctx, func(v *view) bool { return !v.hearsay && slices.Contains(v.roster.members(), s.id) })
		if err == nil {
			err = s.node.adopt(origin{cluster: v.cluster})
		}
		if err != nil {
			return err
		}
	}
	return s.node.run()
}

// spawn runs f as one of the store's goroutines, unless the store has stopped.
func (s *Store) spawn(f func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.workers.Go(f)
	return true
}

// release frees what a stopped store holds.
func (s *Store) release() {
	s.mu.Lock()
	server := s.server // No spawn succeeds after this point.
	s.mu.Unlock()
	if server != nil {
		_ = server.Close()
	}
	s.workers.Wait()
	if s.node != nil {
		s.node.close()
	}
}

func (s *Store) cluster() string { return s.board.view().cluster }

func (s *Store) rpcOptions() rpc.Options {
	return rpc.Options{Cluster: func() string { return family(s.cluster()) }, Logger: s.cfg.Logger, IdleTimeout: idleTimeout}
}

// Ready returns nil once the quorum's leader has answered this node and, if it is to vote, counts
// its vote. If ctx ends first, the error says what it was waiting for.
func (s *Store) Ready(ctx context.Context) error { return s.awaitAdmission(ctx, s.ready) }

// awaitAdmission waits for one stage of the node's admission, or says what holds it up.
func (s *Store) awaitAdmission(ctx context.Context, reached <-chan struct{}) error {
	select {
	case <-reached:
	case <-s.ctx.Done():
	case <-ctx.Done():
	}
	if s.ctx.Err() != nil {
		return s.stopped()
	}
	select {
	case <-reached:
		return nil
	default:
	}
	if s.noRoom.Load() {
		return fmt.Errorf("metadata quorum: %w: %w: voter %d waits for room in %s: %w", ctx.Err(), errcode.ErrUnavailable, s.cfg.ID, s.cfg.Dir, log.ErrStorageFull)
	}
	v := s.board.view()
	if v.leader == nil {
		return fmt.Errorf("metadata quorum: %w: %w", ctx.Err(), v.obstacle())
	}
	refusal := "no answer yet"
	if err := s.refusal.Load(); err != nil {
		refusal = (*err).Error()
	}
	return fmt.Errorf("metadata quorum: %w: %w: waiting to be admitted by the leader, voter %d: %s",
		ctx.Err(), errcode.ErrUnavailable, v.leader.node, refusal)
}

// Done is closed once the store has stopped, by itself or by Shutdown, and freed what it held.
func (s *Store) Done() <-chan struct{} { return s.done }

// Err returns why the store stopped by itself. It is nil while it runs and after Shutdown.
func (s *Store) Err() error {
	if cause := context.Cause(s.ctx); cause == nil || errors.Is(cause, errShutdown) {
		return nil
	}
	return s.stopped()
}

func (s *Store) stopped() error { return fmt.Errorf("metadata quorum: %w", context.Cause(s.ctx)) }

var errShutdown = fmt.Errorf("store %w", errcode.ErrClosed)

// Shutdown hands the quorum's leadership over if that is quick and ctx has not ended, and stops the
// store. Sessions that are still open end here at once, and in the quorum when they expire. It is safe
// to repeat.
func (s *Store) Shutdown(ctx context.Context) error {
	if s.node != nil && ctx.Err() == nil {
		s.handOver(ctx)
	}
	s.stop(errShutdown)
	<-s.done
	return nil
}

// Close is Shutdown without a deadline of the caller's. The handover takes half a second at most.
func (s *Store) Close() error { return s.Shutdown(context.Background()) }
