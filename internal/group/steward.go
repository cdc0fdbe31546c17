package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/consume"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/replica"
)

var errIdle = errors.New("it was not polled within MaxPollInterval")

// final reports whether joining again cannot mend err.
func final(err error) bool {
	return slices.ContainsFunc([]error{
		coordinator.ErrFencedInstance, coordinator.ErrInconsistentProtocol, coordinator.ErrGroupFull,
		errcode.ErrInvalidConfig, errcode.ErrWrongCluster, errcode.ErrNotAuthorized,
	}, func(target error) bool { return errors.Is(err, target) })
}

// steward runs one term after another until Close or a final error, and returns Close's error.
func (m *Member) steward(t *term) error {
	if m.survey() && m.cfg.Pattern != nil {
		m.workers.Go(m.followPattern)
	}
	for ; ; t = m.beginTerm() {
		m.serve(t)
		if t.ctx.Err() == nil || m.ctx.Err() != nil {
			return m.retire(t)
		}
		t.workers.Wait()
		m.shared.set(nil)
		cause := context.Cause(t.ctx)
		m.cfg.Logger.Warn("consumer is out of its group", "cause", cause)
		if final(cause) {
			m.leave() // first, so that a caller who hears the error can join in this one's place
			m.tellLost()
			m.stop(cause)
			return nil
		}
		if !errors.Is(cause, errIdle) {
			m.tellLost()
			continue
		}
		m.leave()
		m.tellLost()
		m.reader.Await(m.open, func() bool { return m.reader.Unattended() < m.cfg.MaxPollInterval })
	}
}

// serve takes part in rebalances until the term ends or Close begins.
func (m *Member) serve(t *term) {
	for t.open.Err() == nil {
		if !m.cooperative() && !m.revoke(t, m.holdings(everything)) {
			return
		}
		g, ok := m.awaitGrant(t)
		if !ok {
			return
		}
		going := m.holdings(func(h *holding) bool { return !g.partitions[h.tp] })
		if !m.revoke(t, going) {
			return
		}
		m.adopt(t, g)
		// What was given up reaches its next owner only in another generation.
		if len(going) == 0 && !g.incomplete {
			m.rest(t, g.topics)
		}
	}
}

// cooperative is false if any assignor is eager, because the group may choose that one.
func (m *Member) cooperative() bool {
	return !slices.ContainsFunc(m.cfg.Assignors, func(a Assignor) bool { return !a.Cooperative })
}

// awaitGrant leaves the rebalance running if Close begins. The coordinator may already have begun
// the next generation, and would refuse the last commit from a member that had not heard of it.
func (m *Member) awaitGrant(t *term) (grant, bool) {
	granted := make(chan grant, 1)
	t.workers.Go(func() {
		if g, ok := m.rebalance(t); ok {
			granted <- g
		}
	})
	select {
	case g := <-granted:
		return g, true
	case <-t.open.Done():
		return grant{}, false
	}
}

// rest returns when the member has a reason to join again, the term ends, or Close begins.
func (m *Member) rest(t *term, topics []string) {
	for {
		var changed <-chan struct{}
		if len(m.shared.topics) > 0 {
			changed = m.cfg.Router.Changed()
		}
		patience := m.cfg.MaxPollInterval - m.reader.Unattended()
		if patience <= 0 {
			m.resign(t)
			return
		}
		m.mu.Lock()
		outdated := m.standing.outdated || !slices.Equal(topics, m.topics)
		m.mu.Unlock()
		if outdated || m.shared.resized() {
			return
		}
		select {
		case <-t.open.Done():
			return
		case <-m.nudge:
		case <-changed:
		case <-time.After(patience):
		}
	}
}

// resign ends the term of a member that nobody polls. It can still commit what was finished.
func (m *Member) resign(t *term) {
	all := m.holdings(everything)
	m.withdraw(all)
	m.warnOfCommit(m.commitFinished(t.ctx, all))
	m.lose(t, errIdle)
}

// retire ends the last term, and returns the error of its last commit.
func (m *Member) retire(t *term) error {
	all := m.holdings(everything)
	m.withdraw(all)
	if m.reader.Serving() {
		m.awaitFinished(t.ctx, all, handlerTimeout)
	}
	err := m.handOver(t, all)
	if err != nil {
		err = fmt.Errorf("group %q: the last commit failed, so finished records may be read again: %w", m.cfg.Group, err)
	}
	m.lose(t, consume.ErrClosed)
	t.workers.Wait()
	m.tellLost()
	if m.cfg.InstanceID == "" {
		m.leave()
	}
	return err
}

// keep is the steward of a member that does not join.
func (m *Member) keep(t *term, fixed []*holding) error {
	if m.survey() {
		m.begin(t, fixed)
	}
	<-m.open.Done()
	return m.retire(t)
}

// stop has every later poll and commit fail with err.
func (m *Member) stop(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopped = err
	m.reader.Stop(err)
}

// stopIfRefused stops the member, and reports true, if err says that it may not do what it must.
func (m *Member) stopIfRefused(t *term, err error) bool {
	switch {
	case !errors.Is(err, errcode.ErrNotAuthorized):
		return false
	case m.joins():
		m.lose(t, err)
	default:
		m.stop(err)
	}
	return true
}

// leave spares the group the wait for the member's session to end. If it fails, the ID is kept, so
// that the next join does not wait for the member's former self.
func (m *Member) leave() {
	m.mu.Lock()
	who := m.standing.who
	m.mu.Unlock()
	if who.MemberID == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	err := m.cfg.Router.AtCoordinator(ctx, who.Group, 0, func(ctx context.Context, groups protocol.Groups) error {
		return groups.LeaveGroup(ctx, who)
	})
	if err != nil && !errors.Is(err, coordinator.ErrUnknownMember) {
		m.cfg.Logger.Debug("leaving the group failed", "error", err)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.standing.who.MemberID = ""
}

// atCoordinator is Router.AtCoordinator, and keeps the last failure for Trouble.
func (m *Member) atCoordinator(ctx context.Context, wait time.Duration, call func(context.Context, protocol.Groups) error) error {
	return m.cfg.Router.AtCoordinator(ctx, m.cfg.Group, wait, func(ctx context.Context, groups protocol.Groups) error {
		err := call(ctx, groups)
		if ctx.Err() == nil {
			m.setTrouble(err)
		}
		return err
	})
}

// setTrouble takes the protocol's ordinary refusals for success.
func (m *Member) setTrouble(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.trouble = nil
	if err != nil && !movedOn(err) && !errors.Is(err, coordinator.ErrMemberIDRequired) && !errors.Is(err, replica.ErrUnknownTopic) {
		m.trouble = fmt.Errorf("the coordinator of group %q: %w", m.cfg.Group, err)
	}
}

// movedOn reports whether err says that the group is on its way to another generation, or there.
func movedOn(err error) bool {
	return errors.Is(err, coordinator.ErrRebalancing) || errors.Is(err, coordinator.ErrIllegalGeneration)
}

// expelled reports whether err says that the group no longer has the member.
func (m *Member) expelled(err error) bool {
	return m.joins() && (errors.Is(err, coordinator.ErrUnknownMember) || errors.Is(err, coordinator.ErrFencedInstance))
}
