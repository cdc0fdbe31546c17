package group

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/consume"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/route"
	"github.com/replog/replog/replica"
)

// The parts of Close: the last callback and commit, of which handlers get a share, and the leave.
const (
	closeTimeout   = 2 * time.Second
	handlerTimeout = time.Second
	leaveTimeout   = 500 * time.Millisecond
)

var (
	errCallbackRuns = errors.New("the consumer has closed, but one of its callbacks has not returned")
	errUnheard      = fmt.Errorf("%w: it has not answered yet", errcode.ErrUnavailable)
)

// Callback is told of partitions, in order.
type Callback func(context.Context, []replica.TopicPartition)

// Assignor is a way to share out partitions.
type Assignor struct {
	Name        string
	Cooperative bool
	Assign      func(members []Subscriber, partitions map[string]int) map[string][]replica.TopicPartition
}

// Config holds a Member's settings, which the root package describes. It has no defaults.
type Config struct {
	Router *route.Router
	Reader *consume.Reader
	Logger *slog.Logger

	Group, InstanceID string
	Topics            []string
	Pattern           *regexp.Regexp
	// Partitions, if there are any, are read without joining: the group only stores offsets.
	Partitions []replica.TopicPartition
	Assignors  []Assignor
	// Start is for partitions with no committed offset.
	Start consume.Start
	// AutoCommitInterval is zero for no automatic commits at all.
	AutoCommitInterval                             time.Duration
	SessionTimeout, MaxPollInterval, RevokeTimeout time.Duration
	OnAssigned, OnRevoked, OnLost                  Callback
}

// Member is one consumer's place in a group. It is safe for concurrent use.
type Member struct {
	cfg    Config
	reader *consume.Reader
	// open ends when Close begins, and ctx when its last commit is done or overdue.
	open, ctx          context.Context
	beginClose, cancel context.CancelFunc
	workers            sync.WaitGroup
	callbacks          atomic.Int32 // how many are running
	closeOnce          sync.Once
	closed             chan struct{} // closed, after closeErr is set, when every goroutine has ended
	closeErr           error
	committer          uint64
	nudge              chan struct{} // holds a token if there may be a reason to join again
	queued             chan struct{} // holds a token if queue may have grown

	// These belong to the steward, and to the rebalance that it waits for.
	first    origins   // the topics when the member began, if Start needs them
	surveyed int64     // the version of first
	shared   watchList // all that the group subscribes to, if this member leads

	mu       sync.Mutex
	term     *term
	standing standing
	topics   []string // the subscription, sorted; replaced, never changed
	held     map[replica.TopicPartition]*holding
	past     map[replica.TopicPartition]formerHoldings
	lost     []replica.TopicPartition // that OnLost has yet to hear of
	orphans  orphans
	revoking bool // OnRevoked is running
	queue    []*commit
	waiters  int // in queue
	sequence int64
	stopped  error // why no commit is taken any more
	trouble  error // why the last call to the coordinator failed
}

// term is one unbroken stretch of membership.
type term struct {
	ctx     context.Context // its cause says why the term ended
	end     context.CancelCauseFunc
	open    context.Context // also ends when Close begins
	workers sync.WaitGroup

	// These are under Member.mu.
	lease     time.Time // zero until the first join is answered
	ownedFrom int32     // the generation of the last assignment, or -1
}

// standing is the member's place in the protocol. An answer to a call made under another standing
// is old news.
type standing struct {
	who coordinator.Membership
	// stable is true from a sync until the next join, and outdated once that join is called for.
	stable, outdated bool
	ctx              context.Context // ends when who or stable changes
	cancel           context.CancelFunc
}

// New returns a Member that joins at once. It must be closed, and before its Reader is.
func New(cfg Config) *Member {
	m := &Member{
		cfg: cfg, reader: cfg.Reader, closed: make(chan struct{}), committer: rand.Uint64() | 1,
		nudge: make(chan struct{}, 1), queued: make(chan struct{}, 1),
		shared: watchList{router: cfg.Router},
		held:   map[replica.TopicPartition]*holding{}, past: map[replica.TopicPartition]formerHoldings{},
	}
	m.cfg.Logger = cfg.Logger.With("group", cfg.Group)
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.open, m.beginClose = context.WithCancel(m.ctx)
	m.standing.who = coordinator.Membership{Group: cfg.Group, InstanceID: cfg.InstanceID}
	m.setStable(false)
	m.setTrouble(errUnheard)
	t := m.beginTerm()
	var fixed []*holding
	if m.joins() {
		m.reader.SetDeadline(time.Now())
	} else {
		fixed = m.reserve(t, cfg.Partitions, true) // now, so that Seek and Pause can follow at once
	}
	m.workers.Go(m.sendCommits)
	if cfg.AutoCommitInterval > 0 {
		m.workers.Go(m.commitPeriodically)
	}
	go func() {
		defer close(m.closed)
		defer m.shared.set(nil)
		defer m.workers.Wait()
		defer m.cancel()
		if m.joins() {
			m.closeErr = m.steward(t)
		} else {
			m.closeErr = m.keep(t, fixed)
		}
	}()
	return m
}

func (m *Member) joins() bool { return len(m.cfg.Partitions) == 0 }

func (m *Member) beginTerm() *term {
	t := &term{ownedFrom: -1}
	ctx, end := context.WithCancelCause(m.ctx)
	open, shut := context.WithCancel(m.open)
	t.ctx, t.open, t.end = ctx, open, func(cause error) { end(cause); shut() }
	m.mu.Lock()
	defer m.mu.Unlock()
	m.term = t
	return t
}

// setStable begins a new standing. It needs mu.
func (m *Member) setStable(stable bool) {
	s := &m.standing
	if s.cancel != nil {
		s.cancel()
	}
	s.stable, s.outdated = stable, false
	s.ctx, s.cancel = context.WithCancel(m.ctx)
}

// Close gives up the partitions, commits what is finished, and leaves. It returns the last commit's
// error. It stops waiting for a callback that outlasts its context, which may be Close's caller.
func (m *Member) Close() error {
	m.closeOnce.Do(func() {
		m.reader.Stop(consume.ErrClosed)
		m.beginClose()
	})
	overdue := time.AfterFunc(closeTimeout, m.cancel)
	defer overdue.Stop()
	for wait := closeTimeout + leaveTimeout; ; wait = leaveTimeout {
		select {
		case <-m.closed:
			return m.closeErr
		case <-time.After(wait):
			if m.callbacks.Load() > 0 {
				return errCallbackRuns
			}
		}
	}
}

// Trouble returns why the member may have nothing to read, or nil.
func (m *Member) Trouble() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.trouble != nil {
		return m.trouble
	}
	for _, name := range m.cfg.Topics {
		if m.cfg.Router.Known(name) > 0 && m.cfg.Router.Cached(name) == nil {
			return fmt.Errorf("topic %q: %w", name, replica.ErrUnknownTopic)
		}
	}
	return nil
}
