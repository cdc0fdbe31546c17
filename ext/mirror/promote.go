package mirror

import (
	"context"
	"fmt"
	"time"

	"github.com/replog/replog"
	"github.com/replog/replog/replica"
)

// Range is a run of offsets in one partition.
type Range struct {
	// Partition is its number, from 0.
	Partition int32
	// From is the first offset, and To the one after the last.
	From, To int64
}

// Promotion describes a copy at the moment when it became writable.
type Promotion struct {
	// Ends holds, by partition, the offset of the first record that is the topic's own.
	Ends []int64
	// Missing holds what the source was known to have at AsOf, and the copy lacks. After Promote,
	// more may be missing: a mirror notes the source's ends only when it has been behind for an
	// Interval, has lost the source, or is closed.
	Missing []Range
	// AsOf is zero if nothing is Missing.
	AsOf time.Time
}

// Promote makes a copy writable without asking its source, and fences its mirror for good. It needs
// a leader for each partition. If it fails, the copy may be left frozen: repeat the call, or Thaw it.
// On a topic that has been promoted, it describes that promotion again.
func Promote(ctx context.Context, client *replog.Client, name string) (Promotion, error) {
	t, err := describe(ctx, client.Raw(), name)
	switch {
	case err != nil:
		return Promotion{}, err
	case t.wasPromoted():
		return promotionOf(t.Mirroring), nil
	case !t.Mirroring.IsCopy():
		return Promotion{}, invalid("topic %q is not a mirror's copy", name)
	}
	promotion, err := promote(ctx, t)
	if err != nil { // An earlier try may have taken effect meanwhile.
		if now, unknown := t.again(ctx); unknown == nil && now.wasPromoted() {
			return promotionOf(now.Mirroring), nil
		}
	}
	return promotion, err
}

func (t topic) wasPromoted() bool { return t.Mirroring.PromotedAt != nil && !t.Mirroring.Frozen }

// promote needs a copy. The copy's epoch fences it if that has been promoted since it was described.
func promote(ctx context.Context, t topic) (Promotion, error) {
	name := t.Name
	t, err := t.frozen(ctx)
	if err != nil {
		return Promotion{}, fmt.Errorf("promote %q: %w", name, err)
	}
	m := replica.Mirroring{SourceEnds: t.Mirroring.SourceEnds, SourceUnixMilli: t.Mirroring.SourceUnixMilli, PromotedFrom: origin(t.Topic)}
	if m.PromotedAt, err = t.ends(ctx); err == nil {
		err = t.raw.ChangeTopic(ctx, t.nextWriter(m))
	}
	if err != nil {
		return Promotion{}, fmt.Errorf("promote %q, which may stay frozen until this is repeated: %w", name, err)
	}
	return promotionOf(m), nil
}

func promotionOf(m replica.Mirroring) Promotion {
	p := Promotion{Ends: m.Clone().PromotedAt}
	for i, sourceEnd := range m.SourceEnds {
		if end := at(p.Ends, i); end < sourceEnd {
			p.Missing, p.AsOf = append(p.Missing, Range{int32(i), end, sourceEnd}), time.UnixMilli(m.SourceUnixMilli)
		}
	}
	return p
}

// at returns 0 for a partition that did not exist when the offsets were taken.
func at(offsets []int64, partition int) int64 {
	if partition < len(offsets) {
		return offsets[partition]
	}
	return 0
}

// Thaw undoes the freezing of a topic, and so calls off a Switch, Promote or Failback that has not
// finished. Thawing the source of a Switch that has finished gives the topic two primaries. A copy that
// was frozen for a fork stays so, and the call fails with ErrForked. A copy's mirror that did not see it
// frozen takes the thaw for a newer mirror, and must be started again.
func Thaw(ctx context.Context, client *replog.Client, name string) error {
	t, err := describe(ctx, client.Raw(), name)
	if err != nil || !t.Mirroring.Frozen {
		return err
	}
	m := t.Mirroring
	if m.Forked {
		return whyFrozen(t.Topic)
	}
	m.Frozen = false
	return t.raw.ChangeTopic(ctx, t.nextWriter(m))
}
