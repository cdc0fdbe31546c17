package raftstore

import (
	"time"

	"github.com/replog/replog/internal/keyspace"
	"github.com/replog/replog/internal/wire"
)

// maxTickGap is the longest pause of the leader's loop that counts against sessions. During a longer
// one, their keep-alives were waiting for the leader.
const maxTickGap = 250 * time.Millisecond

func (l *leader) startTimeout(id keyspace.SessionID) {
	l.deadlines[id] = time.Now().Add(l.machine.sessions[id].Timeout)
}

// renew promises a session another timeout, unless its end is already on the way through the log.
func (l *leader) renew(id keyspace.SessionID) error {
	if _, ok := l.deadlines[id]; !ok {
		return errBusy
	}
	l.startTimeout(id)
	return nil
}

// checkDeadlines ends the sessions that have been silent. It passes a barrier first: a leader without a
// majority answers no keep-alives, and what it proposed then could still commit later.
func (l *leader) checkDeadlines() {
	now := time.Now()
	if stall := now.Sub(l.lastTick) - maxTickGap; stall > 0 {
		for id, deadline := range l.deadlines {
			l.deadlines[id] = deadline.Add(stall)
		}
	}
	l.lastTick = now
	if l.expiring || len(l.overdue(now)) == 0 {
		return
	}
	l.expiring = true
	l.afterBarrier(func(err error) {
		l.expiring = false
		if err == nil {
			l.expire(l.overdue(now))
		}
	})
}

func (l *leader) overdue(now time.Time) (ids []keyspace.SessionID) {
	for id, deadline := range l.deadlines {
		if now.After(deadline) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (l *leader) expire(ids []keyspace.SessionID) {
	if len(ids) == 0 {
		return
	}
	data, err := wire.Append(l.store.codec, nil, &command{End: ids})
	if err != nil || l.raft.Propose(data) != nil {
		return // They are still overdue at the next tick.
	}
	for _, id := range ids {
		delete(l.deadlines, id)
	}
	l.store.cfg.Logger.Info("store sessions expired", "sessions", ids)
}
