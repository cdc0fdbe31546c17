package group

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/internal/consume"
	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/replica"
)

const (
	// startPatience is how long OnAssigned waits for start positions to be committed. A partition
	// that has no leader must not hold up the others, or the group.
	startPatience = time.Second
	retryPause    = time.Second
)

// adopt begins to read the partitions of a grant that are new to the member.
func (m *Member) adopt(t *term, g grant) {
	added := m.reserve(t, slices.SortedFunc(maps.Keys(g.partitions), consume.Compare), false)
	if len(added) == 0 || !m.begin(t, added) {
		return
	}
	added = m.update(added, func(h *holding) { h.visible = true })
	m.tell(t.open, m.cfg.OnAssigned, partitionsOf(added))
	m.update(added, func(h *holding) {
		h.announced = true
		m.releaseIfReady(h)
	})
}

// begin positions reserved partitions. It reports false if Close or the term's end came first.
func (m *Member) begin(t *term, added []*holding) bool {
	committed, ok := m.committedOffsets(t)
	if !ok {
		return false
	}
	origin := m.groupOrigins(committed)
	var unsafe []*holding
	m.update(added, func(h *holding) {
		start, safe := m.startOf(h, committed, origin(h.tp.Topic))
		m.reader.Begin(h.tp, start)
		if h.started = safe; !safe {
			unsafe = append(unsafe, h)
		}
		m.releaseIfReady(h)
	})
	if len(unsafe) == 0 {
		return true
	}
	pinned := make(chan struct{})
	t.workers.Go(func() {
		defer close(pinned)
		m.pin(t, unsafe)
	})
	select {
	case <-pinned:
	case <-time.After(startPatience):
	}
	return t.open.Err() == nil
}

func (m *Member) committedOffsets(t *term) (map[replica.TopicPartition]coordinator.Offset, bool) {
	committed := map[replica.TopicPartition]coordinator.Offset{}
	for {
		err := m.atCoordinator(t.open, 0, func(ctx context.Context, groups protocol.Groups) error {
			offsets, err := groups.CommittedOffsets(ctx, m.cfg.Group)
			for _, o := range offsets {
				committed[o.Partition] = o
			}
			return err
		})
		if err == nil || m.stopIfRefused(t, err) || !backoff.Sleep(t.open, retryPause) {
			return committed, err == nil
		}
	}
}

// startOf returns where to read from, and whether the next owner would find the same place without
// a commit. It needs mu.
func (m *Member) startOf(h *holding, committed map[replica.TopicPartition]coordinator.Offset, first origin) (_ consume.Start, safe bool) {
	var beginning consume.Start
	if m.cfg.Start != beginning {
		h.metadata = sizePrefix + strconv.Itoa(first.size)
	}
	if o, ok := committed[h.tp]; ok {
		at := consume.Offset{At: o.At, TopicID: o.TopicID, LeaderEpoch: o.LeaderEpoch}
		if h.sequence == 0 { // or else a commit has overtaken the answer
			h.sent, h.covered, h.stored = at, at, true
		}
		return consume.At(at), true
	}
	if int(h.tp.Partition) >= first.size {
		// Without a leader to assign it, the partition may not exist, and then has no offset to commit.
		return beginning, m.cfg.Start == beginning || !m.joins()
	}
	return m.cfg.Start.In(first.id), m.cfg.Start == beginning || m.cfg.Start == consume.Nowhere()
}

// pin commits start positions as they are looked up, and only then has their partitions read.
func (m *Member) pin(t *term, pending []*holding) {
	for {
		var placed []*holding
		m.reader.Await(t.open, func() bool {
			pending = slices.DeleteFunc(m.update(pending, func(*holding) {}), func(h *holding) bool {
				if !m.reader.Progress(h.tp).Placed {
					return false
				}
				placed = append(placed, h)
				return true
			})
			return len(placed) > 0 || len(pending) == 0
		})
		if len(placed) == 0 {
			return
		}
		if err := m.commitStarts(t, placed); err == nil {
			m.update(placed, func(h *holding) {
				h.started = true
				m.releaseIfReady(h)
			})
		} else if pending = append(pending, placed...); m.stopIfRefused(t, err) || !backoff.Sleep(t.open, retryPause) {
			return
		}
	}
}
