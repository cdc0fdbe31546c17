package workload

import (
	"context"
	"errors"
	"fmt"

	"github.com/replog/replog"
	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/backoff"
)

const zombieName = "zombie"

// zombie is alone in its group, and speaks the group protocol itself. It commits in generations that
// are over, as a member does that has been paused and does not know it.
type zombie struct {
	w    *Workload
	dice dice
	// who is its membership in the last generation that it has completed, and former in the one before.
	who, former coordinator.Membership
	joins       int
}

func (w *Workload) startZombie(d dice) {
	z := &zombie{w: w, dice: d, who: coordinator.Membership{Group: zombieName}}
	w.writers.start(func(ctx context.Context) {
		for backoff.Sleep(ctx, d.around(w.beats(10))) {
			// A node that is not the coordinator refuses at once, and one that has been replaced is worth trying.
			for _, b := range w.cfg.Brokers() {
				z.visit(ctx, b)
			}
		}
	})
}

func (z *zombie) visit(ctx context.Context, b *replog.Broker) {
	ctx, cancel := z.w.bounded(ctx)
	defer cancel()
	if z.former.Generation == 0 || z.dice.oneIn(2) {
		z.rejoin(ctx, b)
	}
	if z.former.Generation == 0 {
		return
	}
	err := b.CommitOffsets(ctx, coordinator.CommitRequest{
		Membership: z.former, Offsets: []coordinator.Offset{{Partition: replog.TopicPartition{Topic: z.w.topics[0].name}}},
	})
	if !errors.Is(err, coordinator.ErrNotCoordinator) {
		z.w.record.staleCommit(zombieName, fmt.Sprintf("it was for generation %d, and %d had begun", z.former.Generation, z.who.Generation), err)
	}
}

func (z *zombie) rejoin(ctx context.Context, b *replog.Broker) {
	z.joins++
	joined, err := b.JoinGroup(ctx, coordinator.JoinRequest{
		Membership: z.who, ProtocolType: zombieName, SessionTimeout: z.w.beats(30), RebalanceTimeout: z.w.beats(2),
		Protocols: []coordinator.Protocol{{Name: zombieName, Metadata: fmt.Append(nil, z.joins)}}, // a change, so that the group rebalances
	})
	if errors.Is(err, coordinator.ErrUnknownMember) {
		z.who.MemberID = ""
	}
	if err != nil {
		return
	}
	next := coordinator.Membership{Group: zombieName, MemberID: joined.MemberID, Generation: joined.Generation}
	if _, err := b.SyncGroup(ctx, coordinator.SyncRequest{Membership: next}); err != nil {
		return
	}
	if z.who.MemberID != "" {
		z.former = z.who
	}
	z.who = next
}
