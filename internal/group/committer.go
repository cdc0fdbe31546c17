package group

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/internal/consume"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/internal/wake"
	"github.com/replog/replog/replica"
)

const (
	// maxWaiters bounds the callbacks of queued commits. Their offsets merge, so need no bound.
	maxWaiters = 1 << 16
	// asyncTimeout is how long an asynchronous commit is retried.
	asyncTimeout = 30 * time.Second
)

var errQueueFull = fmt.Errorf("%w: %d asynchronous commits are waiting for the coordinator", errcode.ErrUnavailable, maxWaiters)

// entry is one partition's part in a commit.
type entry struct {
	tp      replica.TopicPartition
	holding *holding // nil for a partition that a member which does not join is not reading
	offset  consume.Offset
	covers  consume.Offset
}

func (h *holding) entry(o consume.Offset, p consume.Progress) entry {
	return entry{h.tp, h, o, p.Finished}
}

// commit is one request: a synchronous commit, or asynchronous ones that followed one another.
type commit struct {
	ctx      context.Context // nil if asynchronous
	term     *term
	entries  map[replica.TopicPartition]entry
	sequence int64
	waiters  []func(outcome)
	dropped  error
}

// outcome tells why partitions were dropped from a commit, and why the rest were not stored.
type outcome struct{ dropped, err error }

// admit says why an asynchronous commit cannot be queued. It needs mu.
func (m *Member) admit(waiter bool) error {
	if m.stopped == nil && waiter && m.waiters >= maxWaiters {
		return errQueueFull
	}
	return m.stopped
}

// enqueueAsync needs mu.
func (m *Member) enqueueAsync(entries []entry, waiter func(outcome)) {
	if len(entries) == 0 && waiter == nil {
		return
	}
	if n := len(m.queue); n == 0 || m.queue[n-1].ctx != nil || m.queue[n-1].term != m.term {
		m.queue = append(m.queue, &commit{})
	}
	m.extend(entries, waiter)
}

// extend adds to the last commit in the queue. It needs mu.
func (m *Member) extend(entries []entry, waiter func(outcome)) {
	c := m.queue[len(m.queue)-1]
	if c.entries == nil {
		m.sequence++
		c.term, c.sequence, c.entries = m.term, m.sequence, make(map[replica.TopicPartition]entry, len(entries))
	}
	for _, e := range entries {
		if c.entries[e.tp] = e; e.holding != nil {
			e.holding.sent, e.holding.covered, e.holding.sequence, e.holding.stored = e.offset, e.covers, c.sequence, false
		}
	}
	if waiter != nil {
		c.waiters = append(c.waiters, waiter)
		m.waiters++
	}
	wake.Signal(m.queued)
}

// submit queues what choose returns, and waits. The two happen under one hold of mu, so that
// commits are numbered in the order in which their offsets were read.
func (m *Member) submit(ctx context.Context, choose func() []entry) outcome {
	c, done := &commit{ctx: ctx}, make(chan outcome, 1)
	m.mu.Lock()
	entries := choose()
	if stopped := m.stopped; stopped != nil {
		m.mu.Unlock()
		return outcome{err: stopped}
	}
	m.queue = append(m.queue, c)
	m.extend(entries, func(o outcome) { done <- o })
	m.mu.Unlock()
	select {
	case o := <-done:
		return o
	case <-ctx.Done():
	}
	m.mu.Lock()
	i := slices.Index(m.queue, c)
	if i < 0 {
		m.mu.Unlock()
		return <-done // it is being sent, which ends with ctx
	}
	defer m.mu.Unlock()
	m.queue, m.waiters = slices.Delete(m.queue, i, i+1), m.waiters-1
	c.settle(false)
	return outcome{err: errors.Join(ctx.Err(), m.trouble)}
}

// settle needs mu.
func (c *commit) settle(stored bool) {
	for _, e := range c.entries {
		if h := e.holding; h != nil && h.sequence == c.sequence {
			if h.stored = stored; !stored {
				h.covered = noOffset()
			}
		}
	}
}

// sendCommits works off the queue until Close, after which what is left fails at once.
func (m *Member) sendCommits() {
	for {
		m.mu.Lock()
		if m.ctx.Err() != nil && m.stopped == nil {
			m.stopped = consume.ErrClosed
		}
		if len(m.queue) == 0 {
			ended := m.stopped != nil
			if m.mu.Unlock(); ended {
				return
			}
			select {
			case <-m.queued:
			case <-m.ctx.Done():
			}
			continue
		}
		c := m.queue[0]
		m.queue, m.waiters = slices.Delete(m.queue, 0, 1), m.waiters-len(c.waiters)
		m.mu.Unlock()
		err := m.send(c)
		m.mu.Lock()
		c.settle(err == nil)
		m.mu.Unlock()
		for _, waiter := range c.waiters {
			waiter(outcome{c.dropped, err})
		}
	}
}

// send retries c in whatever generation the member is in, for as long as it holds the partitions.
func (m *Member) send(c *commit) error {
	if len(c.entries) == 0 {
		return nil
	}
	ctx, cancel := c.context()
	defer cancel()
	pace := backoff.Backoff{Min: 5 * time.Millisecond, Max: 500 * time.Millisecond}
	for {
		s, err := m.attempt(ctx, c)
		switch {
		case err == nil:
			return nil
		case m.expelled(err):
			m.lose(c.term, err)
		case errors.Is(err, replica.ErrUnknownTopic):
			m.dropMissing(ctx, c)
		case !movedOn(err) && ctx.Err() == nil && c.term.ctx.Err() == nil:
			return err
		}
		select {
		case <-ctx.Done():
		case <-s.ctx.Done():
		case <-time.After(pace.Next()):
		}
		if ctx.Err() != nil || c.term.ctx.Err() != nil {
			return m.whyEnded(ctx, c, err)
		}
	}
}

func (c *commit) context() (context.Context, context.CancelFunc) {
	if c.ctx == nil {
		return context.WithTimeout(c.term.ctx, asyncTimeout)
	}
	return wake.Either(c.ctx, c.term.ctx)
}

func (m *Member) whyEnded(ctx context.Context, c *commit, last error) error {
	cause := context.Cause(c.term.ctx)
	switch {
	case m.ctx.Err() != nil || errors.Is(cause, consume.ErrClosed):
		return fmt.Errorf("%w, and its commit was not confirmed: %w", consume.ErrClosed, last)
	case cause != nil:
		return fmt.Errorf("%w: the commit was not confirmed before the consumer lost its partitions: %w", ErrNotOwner, cause)
	case errors.Is(last, ctx.Err()):
		return last
	}
	return fmt.Errorf("%w: %w", ctx.Err(), last)
}

// attempt returns the standing under which it was last made.
func (m *Member) attempt(ctx context.Context, c *commit) (s standing, err error) {
	s.ctx = ctx
	err = m.atCoordinator(ctx, 0, func(ctx context.Context, groups protocol.Groups) error {
		var req coordinator.CommitRequest
		if s, req = m.request(c); len(req.Offsets) == 0 {
			return nil
		}
		return groups.CommitOffsets(ctx, req)
	})
	return s, err
}

// request reads the generation and the holdings together. A partition that is held now was claimed
// in that generation, or assigned in it, so nobody else has it.
func (m *Member) request(c *commit) (standing, coordinator.CommitRequest) {
	m.mu.Lock()
	defer m.mu.Unlock()
	req := coordinator.CommitRequest{Membership: m.standing.who, Committer: m.committer, Sequence: c.sequence}
	var gone []replica.TopicPartition
	for tp, e := range c.entries {
		o := coordinator.Offset{Partition: tp, At: e.offset.At, TopicID: e.offset.TopicID, LeaderEpoch: e.offset.LeaderEpoch}
		if m.held[tp] != e.holding {
			gone = append(gone, tp)
			delete(c.entries, tp)
			continue
		}
		if e.holding != nil {
			o.Metadata = e.holding.metadata
		}
		req.Offsets = append(req.Offsets, o)
	}
	c.dropped = errors.Join(c.dropped, notOwner(gone))
	return m.standing, req
}

// dropMissing keeps partitions that do not exist from failing the others. If there are none, it is
// the coordinator that has yet to hear of one.
func (m *Member) dropMissing(ctx context.Context, c *commit) {
	topics := map[string]bool{}
	for tp := range c.entries {
		topics[tp.Topic] = true
	}
	md, err := m.cfg.Router.Metadata(ctx, protocol.MetadataRequest{Topics: slices.Collect(maps.Keys(topics)), Fresh: true})
	if err != nil {
		return
	}
	sizes := map[string]int{}
	for _, t := range md.Topics {
		sizes[t.Name] = size(t)
	}
	var missing []replica.TopicPartition
	for tp := range c.entries {
		if !exists(tp, sizes) {
			missing = append(missing, tp)
			delete(c.entries, tp)
		}
	}
	if slices.SortFunc(missing, consume.Compare); len(missing) > 0 {
		c.dropped = errors.Join(c.dropped, fmt.Errorf("%w: nothing is committed for %v", replica.ErrUnknownTopic, missing))
	}
}
