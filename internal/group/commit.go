package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/replog/replog/internal/consume"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/replica"
)

// keepAliveInterval is how often a member that does not join repeats its offsets, which would
// otherwise expire on quiet partitions.
const keepAliveInterval = time.Hour

// ErrNotOwner means that a commit was refused for partitions that are not the member's, or were not
// all the time since their records were taken.
var ErrNotOwner = errcode.New("not_owner", "not the partition's owner")

var errUnfinished = errors.New("a commit made while OnRevoked runs covers only finished records, and some are unfinished")

// Offsets are the places to resume partitions from.
type Offsets = map[replica.TopicPartition]consume.Offset

func noOffset() consume.Offset { return consume.Offset{At: -1} }

// Commit stores next, or if that is nil all that has been taken. It waits for earlier commits.
func (m *Member) Commit(ctx context.Context, next Offsets) error {
	fromCallback := ctx.Value(inCallback{}) == m
	var refused error
	result := m.submit(ctx, func() (entries []entry) {
		entries, refused = m.choose(next, fromCallback, true)
		return entries
	})
	return errors.Join(result.err, result.dropped, refused)
}

// CommitAsync is Commit without the wait. It calls done, if that is not nil, exactly once.
func (m *Member) CommitAsync(next Offsets, done func(error)) {
	m.mu.Lock()
	err := m.admit(done != nil)
	if err == nil {
		entries, refused := m.choose(next, false, done != nil)
		var report func(outcome)
		if done != nil {
			report = func(o outcome) {
				m.callbacks.Add(1)
				defer m.callbacks.Add(-1)
				done(errors.Join(o.err, o.dropped, refused))
			}
		}
		m.enqueueAsync(entries, report)
	}
	m.mu.Unlock()
	if err != nil && done != nil {
		done(err)
	}
}

// choose returns what a caller's commit is to store, and why it cannot store more, which is
// heard unless the caller has asked for no answer. It needs mu.
func (m *Member) choose(next Offsets, fromCallback, heard bool) ([]entry, error) {
	switch {
	case next != nil:
		return m.chooseGiven(next)
	case !fromCallback && !m.revoking:
		return m.chooseTaken(heard)
	}
	// The records in the polling goroutine's hands are not a callback's to vouch for.
	var entries []entry
	var refused error
	for _, h := range m.held {
		p := m.reader.Progress(h.tp)
		if p.Moved && !h.holds(p.Finished) {
			entries = append(entries, h.entry(p.Finished, p))
		}
		if p.Unfinished && !fromCallback && !m.reader.Serving() {
			refused = fmt.Errorf("%w: %w", ErrNotOwner, errUnfinished)
		}
	}
	return entries, refused
}

func (m *Member) chooseTaken(heard bool) (entries []entry, refused error) {
	for _, h := range m.held {
		if p := m.reader.Finish(h.tp, math.MaxInt64); p.Moved && !h.holds(p.Finished) {
			entries = append(entries, h.entry(p.Finished, p))
		}
	}
	var gone []replica.TopicPartition
	if heard {
		gone = m.takeOwed()
	}
	if m.orphans.takes == m.reader.Takes() && !m.reader.Serving() {
		gone = append(gone, m.orphans.partitions...)
	}
	return entries, notOwner(gone)
}

// takeOwed returns, once, the partitions that went with records uncommitted, unless they have come
// back and are past those again. It needs mu.
func (m *Member) takeOwed() (gone []replica.TopicPartition) {
	for tp, former := range m.past {
		if former.owed == 0 {
			continue
		}
		if p := m.reader.Progress(tp); !p.Placed || p.Finished.At < former.owed {
			gone = append(gone, tp)
		}
		former.owed = 0
		m.past[tp] = former
	}
	return gone
}

func (m *Member) chooseGiven(next Offsets) (entries []entry, _ error) {
	var gone []replica.TopicPartition
	for tp, o := range next {
		switch h := m.held[tp]; {
		case h == nil && !m.joins():
			entries = append(entries, entry{tp: tp, offset: o})
		case h == nil || m.stale(tp, o):
			gone = append(gone, tp)
		default:
			p := m.reader.Finish(tp, o.At)
			o.TopicID = cmp.Or(o.TopicID, p.Taken.TopicID) // The name may be another topic's by now.
			entries = append(entries, h.entry(o, p))
		}
	}
	return entries, notOwner(gone)
}

// stale reports whether o follows a record that was taken in an earlier holding only, and is not
// where this one stands anyway. It needs mu.
func (m *Member) stale(tp replica.TopicPartition, o consume.Offset) bool {
	former, ok := m.past[tp]
	sameTopic := o.TopicID == former.topicID || o.TopicID == replica.TopicID{}
	if !ok || !sameTopic || !former.seen.Holds(o.At) {
		return false
	}
	p := m.reader.Progress(tp)
	return !p.Seen.Holds(o.At) && (!p.Placed || p.Taken.At != o.At)
}

func notOwner(tps []replica.TopicPartition) error {
	if len(tps) == 0 {
		return nil
	}
	return fmt.Errorf("%w: nothing is committed for %v: revoked or lost since the records were taken, or never assigned; the owner reads them again",
		ErrNotOwner, slices.Compact(slices.SortedFunc(slices.Values(tps), consume.Compare)))
}

// commitFinished waits for earlier commits. Unless commits are manual, it then stores what has been
// finished since the last one.
func (m *Member) commitFinished(ctx context.Context, list []*holding) error {
	ctx, cancel := context.WithTimeout(ctx, m.cfg.SessionTimeout)
	defer cancel()
	var entries []entry
	result := m.submit(ctx, func() []entry {
		entries = m.chooseFinished(list)
		return entries
	})
	if len(entries) == 0 {
		return nil
	}
	return result.err
}

// Checkpoint makes an automatic commit now, unless Close is doing so, and waits no longer than that.
func (m *Member) Checkpoint() {
	ctx, cancel := context.WithTimeout(m.open, closeTimeout)
	defer cancel()
	m.commitAll(ctx)
}

func (m *Member) commitAll(ctx context.Context) {
	if err := m.commitFinished(ctx, m.holdings(everything)); m.open.Err() == nil {
		m.warnOfCommit(err)
	}
}

// chooseFinished needs mu.
func (m *Member) chooseFinished(list []*holding) (entries []entry) {
	for _, h := range list {
		p := m.reader.Progress(h.tp)
		// A commit that is still on its way may fail, and there may be no later chance.
		doubtful := h.withdrawn && !h.stored && h.sent == p.Finished
		if m.cfg.AutoCommitInterval > 0 && m.held[h.tp] == h && p.Moved && (p.Finished != h.covered || doubtful) {
			entries = append(entries, h.entry(p.Finished, p))
		}
	}
	return entries
}

// commitStarts stores the positions of partitions that have not been read yet.
func (m *Member) commitStarts(t *term, list []*holding) error {
	result := m.submit(t.ctx, func() (entries []entry) {
		for _, h := range list {
			if p := m.reader.Progress(h.tp); m.held[h.tp] == h && p.Placed && !h.stored {
				entries = append(entries, h.entry(p.Taken, p))
			}
		}
		return entries
	})
	return errors.Join(result.err, result.dropped)
}

func (m *Member) commitPeriodically() {
	ticker := time.NewTicker(m.cfg.AutoCommitInterval)
	defer ticker.Stop()
	for kept := time.Now(); ; {
		select {
		case <-m.open.Done():
			if m.callbacks.Load() > 0 { // it may keep the steward from the last commit until too late
				m.commitAll(m.ctx)
			}
			return
		case <-ticker.C:
		}
		m.commitAll(m.open)
		if !m.joins() && time.Since(kept) >= keepAliveInterval {
			kept = time.Now()
			m.repeatStored()
		}
	}
}

func (m *Member) repeatStored() {
	m.mu.Lock()
	defer m.mu.Unlock()
	var entries []entry
	for _, h := range m.held {
		if h.stored && m.admit(false) == nil {
			entries = append(entries, entry{h.tp, h, h.sent, h.covered})
		}
	}
	m.enqueueAsync(entries, nil)
}

func (m *Member) warnOfCommit(err error) {
	if err != nil {
		m.cfg.Logger.Warn("commit failed, so finished records may be read again", "error", err)
	}
}
