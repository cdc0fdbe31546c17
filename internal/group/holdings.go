package group

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/consume"
	"github.com/replog/replog/replica"
)

// holding is one stretch of owning a partition. One that comes back has a new holding, so nothing
// begun for the old one can be taken for its own. Its fields are under Member.mu.
type holding struct {
	tp replica.TopicPartition
	// It is read once it has been announced and its start is safe, and until it is withdrawn.
	announced, started, withdrawn bool
	visible                       bool // in Assignment
	revoked                       bool // OnRevoked has been called
	metadata                      string

	// The last commit that was asked for: its offset, its number, and whether it has succeeded.
	sent     consume.Offset
	sequence int64
	stored   bool
	// covered is what had been finished by then, which automatic commits leave alone.
	covered consume.Offset
}

// formerHoldings is what a member read of a partition when it had it before.
type formerHoldings struct {
	topicID replica.TopicID
	seen    consume.Span
	// owed is the place after records that only the caller could have committed, and did not. It is
	// 0 if there are none, or a Commit has reported them.
	owed int64
}

// orphans are the partitions that went while the caller might still have committed their records.
type orphans struct {
	partitions []replica.TopicPartition
	takes      uint64 // they are forgotten when Reader.Takes has moved on from this
}

// Assignment returns the member's partitions, sorted.
func (m *Member) Assignment() []replica.TopicPartition {
	return partitionsOf(m.holdings(func(h *holding) bool { return h.visible }))
}

func everything(*holding) bool { return true }

// holdings returns those that match, sorted.
func (m *Member) holdings(match func(*holding) bool) (list []*holding) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, h := range m.held {
		if match(h) {
			list = append(list, h)
		}
	}
	slices.SortFunc(list, func(a, b *holding) int { return consume.Compare(a.tp, b.tp) })
	return list
}

func partitionsOf(list []*holding) (tps []replica.TopicPartition) {
	for _, h := range list {
		tps = append(tps, h.tp)
	}
	return tps
}

// update applies change to those that are still held, and returns them.
func (m *Member) update(list []*holding, change func(*holding)) (held []*holding) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, h := range list {
		if m.held[h.tp] == h {
			change(h)
			held = append(held, h)
		}
	}
	return held
}

// reserve takes those of the partitions that are new to the member, and does not read them yet.
func (m *Member) reserve(t *term, tps []replica.TopicPartition, announced bool) (added []*holding) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, tp := range tps {
		if t.ctx.Err() == nil && m.held[tp] == nil {
			m.held[tp] = &holding{tp: tp, announced: announced, visible: announced, covered: noOffset()}
			added = append(added, m.held[tp])
			m.reader.Reserve(tp)
		}
	}
	return added
}

// releaseIfReady needs mu.
func (m *Member) releaseIfReady(h *holding) {
	if h.announced && h.started && !h.withdrawn {
		m.reader.Release(h.tp)
	}
}

func (m *Member) withdraw(list []*holding) {
	m.update(list, func(h *holding) {
		h.withdrawn = true
		m.reader.Withdraw(h.tp)
	})
}

// revoke gives up partitions in good order. It reports false if Close or the term's end came first.
func (m *Member) revoke(t *term, going []*holding) bool {
	if len(going) == 0 {
		return true
	}
	m.withdraw(going)
	awaited := going
	// OnRevoked may commit, or look at what the polling goroutine has done, so that one must be
	// between records, of whatever partition.
	if m.cfg.OnRevoked != nil && !m.reader.Serving() {
		m.reader.SetSuspended(true)
		defer m.reader.SetSuspended(false)
		awaited = m.holdings(everything)
	}
	if m.awaitFinished(t.open, awaited, m.cfg.RevokeTimeout); t.open.Err() != nil {
		return false
	}
	m.warnOfCommit(m.handOver(t, going))
	return true
}

func (m *Member) awaitFinished(ctx context.Context, list []*holding, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	m.reader.Await(ctx, func() bool {
		for len(list) > 0 && !m.reader.Progress(list[0].tp).Unfinished {
			list = list[1:]
		}
		return len(list) == 0
	})
}

// handOver commits for withdrawn partitions, tells OnRevoked, and lets them go. It returns the
// commit's error.
func (m *Member) handOver(t *term, going []*holding) error {
	err := m.commitFinished(t.ctx, going)
	var told []replica.TopicPartition
	m.update(going, func(h *holding) {
		if h.revoked = true; h.visible {
			told, m.revoking = append(told, h.tp), m.cfg.OnRevoked != nil
		}
	})
	m.tell(t.ctx, m.cfg.OnRevoked, told)
	m.mu.Lock()
	m.revoking = false
	m.mu.Unlock()
	// This also waits for the callback's asynchronous commits.
	if again := m.commitFinished(t.ctx, going); again != nil || t.ctx.Err() == nil {
		err = again
	}
	m.update(going, func(h *holding) { m.letGo(h, false) })
	return err
}

// letGo needs mu.
func (m *Member) letGo(h *holding, lost bool) {
	delete(m.held, h.tp)
	last := m.reader.Drop(h.tp)
	owed := m.owedBy(h, last)
	if former, ok := m.past[h.tp]; ok && (!last.Placed || former.topicID == last.Taken.TopicID) {
		last.Seen, last.Taken.TopicID = last.Seen.With(former.seen), former.topicID
		if !h.reaches(former.owed) {
			owed = max(owed, former.owed)
		}
	}
	m.past[h.tp] = formerHoldings{last.Taken.TopicID, last.Seen, owed}
	if last.Unfinished || lost && last.Moved && !h.holds(last.Finished) {
		if takes := m.reader.Takes(); takes != m.orphans.takes {
			m.orphans = orphans{takes: takes}
		}
		m.orphans.partitions = append(m.orphans.partitions, h.tp)
	}
}

// owedBy returns what a manual Commit would have stored for h, or 0 if that is stored. It needs mu.
func (m *Member) owedBy(h *holding, last consume.Progress) int64 {
	var at int64
	switch {
	case m.cfg.AutoCommitInterval > 0:
	case last.Unfinished && !m.reader.Serving():
		at = last.Taken.At
	case last.Moved:
		at = last.Finished.At
	}
	if h.reaches(at) {
		return 0
	}
	return at
}

// reaches reports whether the coordinator has an offset that is at least at.
func (h *holding) reaches(at int64) bool { return h.stored && h.sent.At >= at }

// holds reports whether the coordinator has o, and no other commit is on its way.
func (h *holding) holds(o consume.Offset) bool { return h.stored && h.sent == o }

// lose ends a term, and with it all reading. The steward tells OnLost.
func (m *Member) lose(t *term, cause error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.loseLocked(t, cause)
}

func (m *Member) loseLocked(t *term, cause error) {
	if m.term != t {
		return
	}
	for _, h := range m.held {
		if m.letGo(h, true); h.visible && !h.revoked {
			m.lost = append(m.lost, h.tp)
		}
	}
	if errors.Is(cause, coordinator.ErrUnknownMember) {
		m.standing.who.MemberID = ""
	}
	m.setStable(false)
	t.end(cause)
}

func (m *Member) tellLost() {
	m.mu.Lock()
	lost := m.lost
	m.lost = nil
	m.mu.Unlock()
	slices.SortFunc(lost, consume.Compare)
	m.tell(m.open, m.cfg.OnLost, lost)
}

// inCallback is the key under which a callback's context holds its Member.
type inCallback struct{}

func (m *Member) tell(ctx context.Context, callback Callback, tps []replica.TopicPartition) {
	if callback == nil || len(tps) == 0 {
		return
	}
	m.callbacks.Add(1)
	defer m.callbacks.Add(-1)
	callback(context.WithValue(ctx, inCallback{}, m), tps)
}
