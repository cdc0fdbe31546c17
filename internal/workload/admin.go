package workload

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/internal/history"
)

const maxPartitions = 4

// admin changes topics while they are in use. Faults may fail any of its calls.
type admin struct {
	w      *Workload
	dice   dice
	client *replog.Client
}

// change returns what it tried.
type change func(context.Context, *topic) (string, error)

func (w *Workload) startAdmin(d dice) {
	a := &admin{w: w, dice: d, client: w.clients[clientCount-1]}
	pause := w.beats(pick(d, 1, 3, 6))
	w.writers.start(func(ctx context.Context) {
		for backoff.Sleep(ctx, d.around(pause)) {
			a.step(ctx, pick(d, w.topics...))
		}
	})
}

func (a *admin) step(ctx context.Context, t *topic) {
	try := pick[change](a.dice, a.reassign, a.reassign, a.reassign, a.setFactor, a.cancelMoves, a.elect, a.grow, a.rebalance, a.alter, a.alter, a.decommission)
	switch {
	case t.rules.Recreated && a.dice.oneIn(2):
		a.recreate(ctx, t)
		return
	case t.trimmed && a.dice.oneIn(2):
		try = a.trim
	}
	ctx, cancel := a.w.bounded(ctx)
	defer cancel()
	what, err := try(ctx, t)
	a.report(what, err)
}

func (a *admin) report(what string, err error) {
	if err != nil {
		a.w.notef("admin", "%s: %v", what, err)
	} else {
		a.w.notef("admin", "%s", what)
	}
}

func (a *admin) partitionOf(t *topic) replog.TopicPartition {
	return replog.TopicPartition{Topic: t.name, Partition: a.dice.Int32N(t.partitions.Load())}
}

// throttle lets a move take a few seconds, however much has been written.
func (a *admin) throttle() replog.MoveOptions {
	return replog.MoveOptions{BytesPerSecond: pick(a.dice, 0, 1<<10+10*int64(a.w.record.sendCount()))}
}

func (a *admin) reassign(ctx context.Context, t *topic) (string, error) {
	tp, order, options := a.partitionOf(t), a.dice.Perm(len(a.w.cfg.Nodes)), a.throttle()
	info, err := a.client.DescribeTopic(ctx, t.name)
	if err != nil {
		return "describe " + t.name, err
	}
	var to []replog.NodeID
	for _, i := range order[:info.Config.ReplicationFactor] {
		to = append(to, a.w.cfg.Nodes[i])
	}
	return fmt.Sprintf("move %s to %v at %d B/s", tp, to, options.BytesPerSecond),
		a.client.Reassign(ctx, map[replog.TopicPartition][]replog.NodeID{tp: to}, options)
}

func (a *admin) setFactor(ctx context.Context, t *topic) (string, error) {
	factor := a.dice.between(max(a.w.cfg.Budget.leastFactor(), t.config.MinInSyncReplicas), len(a.w.cfg.Nodes))
	return fmt.Sprintf("set the factor of %s to %d", t.name, factor), a.client.SetReplicationFactor(ctx, t.name, factor, a.throttle())
}

func (a *admin) cancelMoves(ctx context.Context, _ *topic) (string, error) {
	return "cancel all moves", a.client.CancelMoves(ctx)
}

func (a *admin) rebalance(ctx context.Context, _ *topic) (string, error) {
	return "rebalance", a.client.Rebalance(ctx, a.throttle())
}

func (a *admin) elect(ctx context.Context, _ *topic) (string, error) {
	return "elect preferred leaders", a.client.ElectPreferredLeaders(ctx)
}

func (a *admin) grow(ctx context.Context, t *topic) (string, error) {
	total := t.partitions.Load() + 1
	if total > maxPartitions || t.rules.Recreated {
		return a.elect(ctx, t)
	}
	err := a.client.GrowTopic(ctx, t.name, int(total))
	if err == nil {
		t.partitions.Store(total)
	}
	return fmt.Sprintf("grow %s to %d", t.name, total), err
}

func (a *admin) alter(ctx context.Context, t *topic) (string, error) {
	if a.dice.oneIn(2) {
		limit := pick(a.dice, 1<<10, 1<<10, 1<<20)
		return fmt.Sprintf("limit the batches of %s to %d", t.name, limit), a.client.AlterTopic(ctx, t.name, replog.TopicConfig{MaxBatchBytes: limit})
	}
	least := a.dice.between(a.w.cfg.Budget.leastInSync(), 3)
	return fmt.Sprintf("set the min ISR of %s to %d", t.name, least), a.client.AlterTopic(ctx, t.name, replog.TopicConfig{MinInSyncReplicas: least})
}

// decommission always names the same node, so that three at least stay in service.
func (a *admin) decommission(ctx context.Context, t *topic) (string, error) {
	nodes := a.w.cfg.Nodes
	if len(nodes) <= 3 {
		return a.reassign(ctx, t)
	}
	node := nodes[len(nodes)-1]
	return fmt.Sprint("decommission node ", node), a.client.Decommission(ctx, node, a.throttle())
}

func (a *admin) trim(ctx context.Context, t *topic) (string, error) {
	tp, kept := a.partitionOf(t), pick[int64](a.dice, 0, 1, 5)
	end, err := a.client.EndOffset(ctx, tp)
	if err != nil {
		return fmt.Sprint("look up the end of ", tp), err
	}
	before := max(end.At-kept, 0)
	return fmt.Sprintf("delete the records of %s before %d", tp, before), a.w.deleteRecords(ctx, a.client, partitionOf(tp, end.TopicID), before)
}

func (w *Workload) deleteRecords(ctx context.Context, client *replog.Client, p history.Partition, before int64) error {
	err := client.DeleteRecords(ctx, replog.TopicPartition{Topic: p.Topic, Partition: p.Index}, before)
	w.record.update(func(h *history.History, _ history.Tick) {
		h.Trims = append(h.Trims, history.Trim{Partition: p, Before: before, Confirmed: err == nil})
	})
	return err
}

// recreate sees each step through, unless the workload is stopped.
func (a *admin) recreate(ctx context.Context, t *topic) {
	replaced := a.w.record.beginReplacement(t.name)
	var info replog.TopicInfo
	done := a.persist(ctx, "delete "+t.name, replog.ErrUnknownTopic, func(ctx context.Context) error { return a.client.DeleteTopic(ctx, t.name) }) &&
		backoff.Sleep(ctx, a.dice.around(pick(a.dice, time.Millisecond, a.w.beats(2)))) &&
		a.persist(ctx, "create "+t.name, replog.ErrTopicExists, func(ctx context.Context) error { return a.client.CreateTopic(ctx, t.name, t.config) }) &&
		a.persist(ctx, "describe "+t.name, nil, func(ctx context.Context) (err error) {
			info, err = a.client.DescribeTopic(ctx, t.name)
			return err
		})
	if done {
		a.w.notef("admin", "%s is now %.6s", t.name, info.ID)
		replaced(info.ID)
	}
}

// persist repeats a call until it succeeds, or fails in the way that shows that an earlier try did.
func (a *admin) persist(ctx context.Context, what string, already error, call func(context.Context) error) bool {
	for {
		attempt, cancel := a.w.bounded(ctx)
		err := call(attempt)
		cancel()
		if a.report(what, err); err == nil || errors.Is(err, already) {
			return true
		}
		if !backoff.Sleep(ctx, a.w.beats(2)) {
			return false
		}
	}
}
