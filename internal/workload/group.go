package workload

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/internal/history"
)

// group is a number of seats, each of which is taken by one member after another.
type group struct {
	w      *Workload
	name   string
	topics []*topic
	seats  int
	// assignor is the one that all members have.
	assignor replog.Assignor
	// committer is the client on which a commit was last confirmed.
	committer atomic.Int32
}

func (w *Workload) startGroup(i int, d dice) {
	g := &group{
		w: w, name: fmt.Sprint("group", i), seats: d.between(1, 3), assignor: pickAssignor(d),
		// At-least-once has no meaning for records that may be replaced.
		topics: slices.DeleteFunc(slices.Clone(w.topics), func(t *topic) bool { return t.rules.MayFork }),
	}
	w.record.update(func(h *history.History, _ history.Tick) { h.Groups[g.name] = &history.Group{} })
	w.notef(g.name, "%d seats, assignor %s, topics %v", g.seats, g.assignor.Name(), namesOf(g.topics))
	w.groups = append(w.groups, g)
	for seat := range g.seats {
		d := d.split()
		w.consumers.start(func(ctx context.Context) { g.fill(ctx, fmt.Sprint(g.name, ".", seat), d) })
	}
	w.writers.start(func(ctx context.Context) {
		for backoff.Sleep(ctx, d.around(w.beats(4))) {
			_, _ = g.audit(ctx) // faults may keep it from an answer
		}
	})
}

func pickAssignor(d dice) replog.Assignor {
	return pick(d, replog.StickyAssignor(), replog.StickyAssignor(), replog.RangeAssignor(), replog.RoundRobinAssignor())
}

// fill keeps a seat taken, with breaks until the workload is stopped.
func (g *group) fill(ctx context.Context, seat string, d dice) {
	churn, instance := g.w.writers.ctx, pick(d, "", "", seat)
	for n := 0; ctx.Err() == nil; n++ {
		m, err := g.join(fmt.Sprint(seat, ".", n), instance, d.split())
		if err != nil {
			g.w.record.surprise(seat, err)
			return
		}
		m.workFor(ctx, churn, d.around(g.w.beats(20)))
		if hang := d.around(g.w.beats(6)); d.oneIn(3) {
			g.w.notef(m.name, "hangs")
			g.w.consumers.start(func(context.Context) {
				backoff.Sleep(churn, hang)
				m.close()
			})
		} else {
			m.close()
		}
		backoff.Sleep(churn, d.around(pick(d, 10*time.Millisecond, g.w.beats(4))))
	}
}

// audit records and returns the group's committed offsets.
func (g *group) audit(ctx context.Context) (positions, error) {
	ctx, cancel := g.w.bounded(ctx)
	defer cancel()
	audit := history.Audit{Client: int(g.committer.Load()), Began: g.w.record.now(), Next: map[history.Partition]int64{}}
	committed, err := g.w.clients[audit.Client].CommittedOffsets(ctx, g.name)
	if err != nil {
		return nil, err
	}
	for tp, o := range committed {
		audit.Next[partitionOf(tp, o.TopicID)] = o.At
	}
	g.update(func(h *history.Group, now history.Tick) {
		audit.Ended = now
		h.Audits = append(h.Audits, audit)
	})
	return committed, nil
}

func (g *group) update(change func(*history.Group, history.Tick)) {
	g.w.record.update(func(h *history.History, now history.Tick) { change(h.Groups[g.name], now) })
}
