package group

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/internal/wake"
)

// beatsPerSession leaves three fifths of a session, at worst, for finding a new coordinator.
const beatsPerSession = 5

var errLeaseEnded = fmt.Errorf("%w: no heartbeat was answered within SessionTimeout", errcode.ErrUnavailable)

// heartbeats renews the lease, and ends the term if it cannot.
func (m *Member) heartbeats(t *term) {
	for t.ctx.Err() == nil {
		m.mu.Lock()
		s, lease := m.standing, t.lease
		m.mu.Unlock()
		if !time.Now().Before(lease) {
			m.setTrouble(errLeaseEnded)
			m.lose(t, errLeaseEnded)
			return
		}
		ctx, cancel := wake.Either(t.ctx, s.ctx)
		ctx, expire := context.WithDeadline(ctx, lease)
		if sent, err := m.heartbeat(ctx, s.who, lease); m.heard(t, s, sent, err) {
			backoff.Sleep(ctx, m.cfg.SessionTimeout/beatsPerSession)
		}
		expire()
		cancel()
	}
}

func (m *Member) heartbeat(ctx context.Context, who coordinator.Membership, lease time.Time) (sent time.Time, err error) {
	interval := m.cfg.SessionTimeout / beatsPerSession
	err = m.atCoordinator(ctx, interval, func(ctx context.Context, groups protocol.Groups) error {
		sent = time.Now()
		// A member that has used up half its lease cannot afford to have the answer held back.
		wait := max(min(interval, lease.Sub(sent)-m.cfg.SessionTimeout/2), 0)
		return groups.Heartbeat(ctx, coordinator.HeartbeatRequest{Membership: who, MaxWait: wait})
	})
	return sent, err
}

// heard acts on a heartbeat's answer, and reports whether the next would get the same one at once.
func (m *Member) heard(t *term, s standing, sent time.Time, err error) (pause bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	rebalancing, stable := errors.Is(err, coordinator.ErrRebalancing), s.stable && s.ctx.Err() == nil
	if err == nil || rebalancing {
		m.renew(t, sent)
	}
	switch {
	case rebalancing && stable:
		m.standing.outdated = true
		wake.Signal(m.nudge)
	case m.expelled(err), errors.Is(err, errcode.ErrNotAuthorized), stable && errors.Is(err, coordinator.ErrIllegalGeneration):
		m.loseLocked(t, err)
	}
	return err != nil
}

// renew counts the lease from when a request was sent, which is before the coordinator counts the
// session from, and takes off a hundredth for clocks that run apart. It needs mu.
func (m *Member) renew(t *term, sent time.Time) {
	if lease := sent.Add(m.cfg.SessionTimeout / 100 * 99); lease.After(t.lease) {
		t.lease = lease
	}
	m.reader.SetDeadline(t.lease)
}
