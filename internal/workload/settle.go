package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/replog/replog"
	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/internal/history"
)

// SettleBound is how long a cluster and its clients may take to heal once the faults have ended.
const SettleBound = 90 * time.Second

// Settle stops the workload, and waits at most SettleBound for the sends and moves to end, every ISR
// to be full, and the readers and groups to catch up. It then stops those too, and reads every
// partition. The error, which the history keeps as well, names what did not happen.
//
// With half the seeds, all that must happen with no write to help it. With the others, each producer
// must get a record into each partition once the ISRs are full.
//
// Without Config.Brokers, every node must be ready before the call.
func (w *Workload) Settle(ctx context.Context) error {
	w.Stop()
	ctx, cancel := context.WithTimeout(ctx, SettleBound)
	defer cancel()
	steps := []func(context.Context) error{w.sendsEnded, w.replicasSettled, w.producersSettled, w.writesLanded, w.readersSettled, w.groupsSettled, w.readFinal}
	for _, step := range steps {
		if err := await(ctx, step); err != nil {
			w.notef("workload", "not settled: %v", err)
			w.record.update(func(h *history.History, _ history.Tick) { h.Unsettled = err.Error() })
			return fmt.Errorf("not settled: %w", err)
		}
	}
	w.notef("workload", "settled")
	return nil
}

// await repeats step until it succeeds. If ctx ends first, it returns the last failure that ctx did not cause.
func await(ctx context.Context, step func(context.Context) error) error {
	var last error
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		err := step(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if !backoff.Sleep(ctx, pause) {
			return last
		}
	}
}

func (w *Workload) sendsEnded(ctx context.Context) error {
	if w.closeAtStop {
		return nil
	}
	for _, p := range w.producers {
		if err := p.sender.Flush(ctx); err != nil {
			return fmt.Errorf("the sends of %s have not ended: %w", p.name, err)
		}
	}
	return nil
}

func (w *Workload) replicasSettled(ctx context.Context) error {
	_, err := w.settledTopics(ctx)
	return err
}

// settledTopics describes all topics, provided that no partition is moving or lacks a replica.
func (w *Workload) settledTopics(ctx context.Context) ([]replog.TopicInfo, error) {
	if err := w.nodesAccepted(); err != nil {
		return nil, err
	}
	moves, err := w.clients[0].ListMoves(ctx)
	if err != nil {
		return nil, err
	}
	infos, err := w.describe(ctx, append(namesOf(w.topics), coordinator.Topic))
	if err != nil {
		return nil, err
	}
	for _, info := range infos {
		for _, p := range info.Partitions {
			if p.Leader == replog.NoNode || len(p.ISR) < len(p.Replicas) {
				return nil, fmt.Errorf("a partition of %s is not in sync: %+v", info.Name, p)
			}
		}
	}
	if len(moves) > 0 {
		return nil, fmt.Errorf("a move has not ended: %+v", moves[0])
	}
	return infos, nil
}

// nodesAccepted guards against an ISR that is full only because the controller has yet to hear of a restart.
func (w *Workload) nodesAccepted() error {
	if w.cfg.Brokers == nil {
		return nil
	}
	accepted := 0
	for _, b := range w.cfg.Brokers() {
		if b.Confirmed() {
			accepted++
		}
	}
	if accepted < len(w.cfg.Nodes) {
		return fmt.Errorf("the controller has accepted %d nodes of %d", accepted, len(w.cfg.Nodes))
	}
	return nil
}

// describe leaves out a topic that was stopped between its deletion and its creation.
func (w *Workload) describe(ctx context.Context, names []string) (infos []replog.TopicInfo, _ error) {
	for _, name := range names {
		info, err := w.clients[0].DescribeTopic(ctx, name)
		if errors.Is(err, replog.ErrUnknownTopic) && w.record.mayBeDeleted(name) {
			continue
		}
		if err != nil {
			return nil, err
		}
		infos = append(infos, info)
	}
	return infos, nil
}

func (w *Workload) partitionsOf(ctx context.Context, topics []*topic) (tps []replog.TopicPartition, _ error) {
	infos, err := w.describe(ctx, namesOf(topics))
	for _, info := range infos {
		for _, p := range info.Partitions {
			tps = append(tps, replog.TopicPartition{Topic: info.Name, Partition: p.Partition})
		}
	}
	return tps, err
}

func (w *Workload) producersSettled(ctx context.Context) error {
	if w.closeAtStop {
		return nil
	}
	for _, p := range w.producers {
		if err := p.writeEverywhere(ctx); err != nil {
			return err
		}
	}
	return nil
}

// writesLanded lets the last sends with weak acks be committed before the final read, if there is a
// mirror, which would copy them after it.
func (w *Workload) writesLanded(ctx context.Context) error {
	if w.record.history.Mirror != nil {
		backoff.Sleep(ctx, w.beats(1))
	}
	return nil
}

func (w *Workload) readersSettled(ctx context.Context) error {
	tps, err := w.partitionsOf(ctx, w.topics)
	if err != nil {
		return err
	}
	for _, r := range w.readers {
		if err := w.caughtUp(ctx, tps, r.positions()); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
	}
	return nil
}

func (w *Workload) groupsSettled(ctx context.Context) error {
	for _, g := range w.groups {
		if err := g.settled(ctx); err != nil {
			return fmt.Errorf("%s: %w", g.name, err)
		}
	}
	return nil
}

func (g *group) settled(ctx context.Context) error {
	tps, err := g.w.partitionsOf(ctx, g.topics)
	if err != nil {
		return err
	}
	info, err := g.w.clients[0].DescribeGroup(ctx, g.name)
	if err != nil {
		return err
	}
	var assigned []replog.TopicPartition
	for _, m := range info.Members {
		assigned = append(assigned, m.Assignment...)
	}
	unowned := slices.ContainsFunc(tps, func(tp replog.TopicPartition) bool { return !slices.Contains(assigned, tp) })
	if info.State != replog.GroupStable || len(info.Members) != g.seats || len(assigned) != len(tps) || unowned {
		return fmt.Errorf("it is %s, and %d members of %d have %v of %v", info.State, len(info.Members), g.seats, assigned, tps)
	}
	committed, err := g.audit(ctx)
	if err != nil {
		return err
	}
	return g.w.caughtUp(ctx, tps, committed)
}

// caughtUp fails if a record, or a fork, lies ahead of one of the positions.
func (w *Workload) caughtUp(ctx context.Context, tps []replog.TopicPartition, at positions) error {
	for _, tp := range tps {
		rest, err := w.readFrom(ctx, tp, at[tp])
		if err != nil {
			return fmt.Errorf("from offset %d of %s: %w", at[tp].At, tp, err)
		}
		if len(rest.Entries) == 0 {
			continue
		}
		if _, placed := at[tp]; !placed {
			return errors.Join(fmt.Errorf("it has read nothing of %s, which ends at %d", tp, rest.End), w.finishTrim(ctx, tp, rest))
		}
		return fmt.Errorf("it is at offset %d of %s, which ends at %d", at[tp].At, tp, rest.End)
	}
	return nil
}

// finishTrim repeats a failed deletion that covers all of a partition's records. A consumer may have
// begun at the start that a former leader showed, and then rightly waits behind them.
func (w *Workload) finishTrim(ctx context.Context, tp replog.TopicPartition, l history.Log) error {
	last, asked := l.Entries[len(l.Entries)-1].Offset, false
	w.record.update(func(h *history.History, _ history.Tick) {
		asked = slices.ContainsFunc(h.Trims, func(t history.Trim) bool { return !t.Confirmed && t.Partition == l.Partition && t.Before > last })
	})
	if !asked {
		return nil
	}
	w.notef("workload", "repeats the deletion of the records of %s before %d", tp, last+1)
	return w.deleteRecords(ctx, w.clients[0], l.Partition, last+1)
}
