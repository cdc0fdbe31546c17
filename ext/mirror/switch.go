package mirror

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/replog/replog"
)

// maxStall is how long Switch waits for a copy that does not advance.
const maxStall = 2 * time.Minute

// pair is a topic of the target and its kin in the source.
type pair struct {
	clusters
	sourceView, targetView *view
	from, to               topic
}

func (c Config) pair(ctx context.Context, name string) (p pair, err error) {
	if p.clusters, err = c.clusters(); err != nil {
		return p, err
	}
	if p.targetView, err = look(ctx, p.target); err != nil {
		return p, fmt.Errorf("the target: %w", err)
	}
	if p.sourceView, err = look(ctx, p.source); err != nil {
		return p, fmt.Errorf("the source: %w", err)
	}
	to := p.targetView.byName[name]
	switch {
	case p.sourceView.cluster == p.targetView.cluster:
		return p, errOneCluster
	case to == nil:
		return p, fmt.Errorf("%w: the target has no %q: give the name that the topic has there", replog.ErrUnknownTopic, name)
	}
	from := p.sourceView.byFamily[to.Family()]
	if from == nil {
		return p, invalid("the source has no topic that shares its past with %q", name)
	}
	p.from, p.to = topic{from, p.source.Raw()}, topic{to, p.target.Raw()}
	return p, nil
}

// Switch promotes the target's copy of that name by plan, and loses no committed record. It freezes
// the source's topic, waits for a running mirror to copy the rest, copies the groups' offsets and
// promotes the copy. Of cfg it uses Source, Target and Groups.
//
// The source's topic stays frozen, ready for Failback. So it does if the call fails: repeat the
// call, or Thaw it. If the source is frozen and another call has promoted the copy, before or
// meanwhile, it describes that promotion, with all that is Missing.
func Switch(ctx context.Context, cfg Config, name string) (Promotion, error) {
	p, err := cfg.pair(ctx, name)
	if err != nil {
		return Promotion{}, fmt.Errorf("switch: %w", err)
	}
	if p.isSwitched() {
		return p.switched(ctx)
	}
	if err := p.checkSwitchable(); err != nil {
		return Promotion{}, err
	}
	promotion, err := p.switchOver(ctx)
	if err != nil { // An earlier try may have taken effect meanwhile.
		if now, unknown := cfg.pair(ctx, name); unknown == nil && now.isSwitched() {
			return now.switched(ctx)
		}
	}
	return promotion, err
}

func (p *pair) isSwitched() bool {
	return p.to.wasPromoted() && p.to.Mirroring.PromotedFrom == p.from.ID && p.from.Mirroring.Frozen
}

// checkSwitchable must pass for every description of the copy that a switch acts on.
func (p *pair) checkSwitchable() error {
	switch {
	case !copies(p.to.Topic, p.sourceView.ref(p.from.Topic)):
		return invalid("topic %q is not a copy of the source's %q", p.to.Name, p.from.Name)
	case p.from.Mirroring.IsCopy():
		return invalid("the source's %q is a copy itself: switch from its origin", p.from.Name)
	case p.to.Mirroring.Forked, p.to.Mirroring.Frozen && !p.from.Mirroring.Frozen:
		return fmt.Errorf("switch from %q: %w", p.from.Name, whyFrozen(p.to.Topic))
	}
	return nil
}

func (p *pair) switchOver(ctx context.Context) (Promotion, error) {
	if err := p.drain(ctx); err != nil {
		return Promotion{}, fmt.Errorf("switch to %q, whose source may stay frozen until this is repeated or it is thawed: %w", p.to.Name, err)
	}
	return promote(ctx, p.to)
}

// switched describes a promotion that has been made, with all that it lacks of the frozen source.
func (p *pair) switched(ctx context.Context) (_ Promotion, err error) {
	m := p.to.Mirroring
	if m.SourceEnds, err = p.from.ends(ctx); err != nil {
		return Promotion{}, err
	}
	m.SourceUnixMilli = time.Now().UnixMilli()
	return promotionOf(m), nil
}

// drain freezes the source, and returns once the copy has all its records and offsets.
func (p *pair) drain(ctx context.Context) (err error) {
	if p.from, err = p.from.frozen(ctx); err != nil {
		return err
	}
	ends, err := p.from.ends(ctx)
	if err != nil {
		return err
	}
	if err := p.awaitCopy(ctx, ends); err != nil {
		return err
	}
	err = each(ctx, len(ends), func(ctx context.Context, i int) error {
		source, target := p.from.partition(i), p.to.partition(i)
		end, err := target.end(ctx)
		if err == nil {
			err = source.reach(ctx, end)
		}
		if err == nil {
			_, err = compare(ctx, source, target, end)
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := p.copyOffsets(ctx, offsetRoutes{p.from.ID: {name: p.to.Name, id: p.to.ID, limits: ends}}); err != nil {
		return err
	}
	return p.checkNotThawed(ctx)
}

// checkNotThawed fails if the source may have taken writes since it was frozen.
func (p *pair) checkNotThawed(ctx context.Context) error {
	now, err := p.from.again(ctx)
	if err == nil && now.Mirroring.Epoch != p.from.Mirroring.Epoch {
		err = fmt.Errorf("%w: the source's %q has been thawed, which calls the switch off", ErrFenced, now.Name)
	}
	return err
}

// awaitCopy waits until the copy reaches the given ends, for as long as it gains on them.
func (p *pair) awaitCopy(ctx context.Context, ends []int64) error {
	least, since := int64(math.MaxInt64), time.Now()
	for {
		if err := p.checkNotThawed(ctx); err != nil {
			return err
		}
		now, err := p.to.again(ctx)
		if err != nil {
			return err
		}
		p.to = now
		if err := p.checkSwitchable(); err != nil {
			return err
		}
		copied, err := now.ends(ctx)
		if err != nil {
			return err
		}
		var lacks int64
		for i, end := range ends {
			lacks += max(end-at(copied, i), 0)
		}
		if lacks < least {
			least, since = lacks, time.Now()
		}
		switch {
		case lacks == 0 && len(copied) >= len(ends):
			return nil
		case now.Mirroring.Frozen:
			return whyFrozen(now.Topic)
		}
		sleep(ctx, retryPause, nil)
		if err := ctx.Err(); err != nil || time.Since(since) > maxStall {
			return fmt.Errorf("%w: the copy lacks %d offsets and has %d of %d partitions: is its mirror running?",
				cmp.Or(err, replog.ErrUnavailable), lacks, len(copied), len(ends))
		}
	}
}
