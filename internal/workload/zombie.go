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
	// unknown is set once the group has disowned who.
	unknown bool
	// changes is its metadata, a change of which makes the group rebalance.
	changes int
}

func (w *Workload) startZombie(d dice) {
	z := &zombie{w: w, dice: d, who: coordinator.Membership{Group: zombieName, InstanceID: pick(d, "", zombieName)}}
	w.writers.start(func(ctx context.Context) {
		for pause := w.beats(1); backoff.Sleep(ctx, pause); pause = d.around(w.beats(10)) {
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
	if z.who.Generation == 0 {
		z.rejoin(ctx, b)
	}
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
		z.w.record.staleCommit(zombieName, fmt.Sprintf("it came from %+v, whose place %+v had taken", z.former, z.who), err)
	}
}

// rejoin begins a new generation, or takes the zombie's own place in this one under a new member ID.
func (z *zombie) rejoin(ctx context.Context, b *replog.Broker) {
	next := z.who
	if z.unknown || next.InstanceID != "" && z.dice.oneIn(2) {
		next.MemberID = ""
	} else {
		z.changes++
	}
	joined, err := b.JoinGroup(ctx, coordinator.JoinRequest{
		Membership: next, ProtocolType: zombieName, SessionTimeout: z.w.beats(30), RebalanceTimeout: z.w.beats(2),
		Protocols: []coordinator.Protocol{{Name: zombieName, Metadata: fmt.Append(nil, z.changes)}},
	})
	if err != nil {
		z.unknown = z.unknown || errors.Is(err, coordinator.ErrUnknownMember) || errors.Is(err, coordinator.ErrFencedInstance)
		return
	}
	next.MemberID, next.Generation = joined.MemberID, joined.Generation
	if _, err := b.SyncGroup(ctx, coordinator.SyncRequest{Membership: next}); err == nil && next != z.who {
		z.former, z.who, z.unknown = z.who, next, false
	}
}
