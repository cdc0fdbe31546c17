package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/fileformat"
	"github.com/replog/replog/internal/wire"
	"github.com/replog/replog/replica"
)

var errDeposed = fmt.Errorf("%w: another controller has been elected", errcode.ErrUnavailable)

// ledger is one controller's access to the store. Each of its transactions checks the fence's
// version and renews it. So it writes nothing once another controller is elected, and a
// transaction of its own that was held up cannot take effect after a later one.
type ledger struct {
	session Session
	codec   *wire.Codec
	fence   fenceRecord
	version int64 // the fence's
}

func (l *ledger) metadataVersion() int64 { return l.version + l.fence.Skew }

// readFence returns the stored fence, or errDeposed if it is another controller's.
func (l *ledger) readFence(ctx context.Context) (fenceRecord, int64, error) {
	e, err := l.session.Get(ctx, fenceKey)
	if err != nil {
		return fenceRecord{}, 0, err
	}
	fence, err := decode[fenceRecord](l.codec, e)
	if err == nil && fence.ControllerEpoch != l.fence.ControllerEpoch {
		err = errDeposed
	}
	return fence, e.Version, err
}

// load reads the whole metadata.
func (l *ledger) load(ctx context.Context, clusterID string) (*Image, error) {
	var err error
	if l.fence, l.version, err = l.readFence(ctx); err != nil {
		return nil, err
	}
	var all change
	if err := errors.Join(
		list(ctx, l, nodesDir, &all.Nodes), list(ctx, l, topicsDir, &all.Topics),
		list(ctx, l, partitionsDir, &all.Partitions), list(ctx, l, deletedDir, &all.Deleted),
	); err != nil {
		return nil, err
	}
	// The lists are one state only if no other controller has written in between.
	if _, _, err := l.readFence(ctx); err != nil {
		return nil, err
	}
	image := newImage(clusterID).with(all)
	if err := image.checkStored(); err != nil {
		return nil, err
	}
	// Clear away what is left of a creation, growth or deletion that the last controller was in the
	// middle of.
	t := txn{codec: l.codec}
	for _, r := range all.Partitions {
		if image.holder(r.ID) == nil {
			t.delete(partitionKey(r.ID))
		}
	}
	return image, l.write(ctx, t)
}

func (im *Image) checkStored() error {
	for t := range im.entries {
		if err := t.checkStored(); err != nil {
			return fmt.Errorf("metadata is damaged: topic %q %w", t.Name, err)
		}
	}
	return nil
}

// checkStored looks for what no controller writes and the rules count on never meeting. Checksums
// do not rule it out, since other programs can write to a store.
func (t *topicEntry) checkStored() error {
	if t.Config.MinInSyncReplicas < 1 {
		return errors.New("has no min ISR")
	}
	for i, s := range t.Partitions {
		switch key := partitionKey(t.partitionID(i)); {
		case len(s.Replicas) == 0:
			return fmt.Errorf("has no key %q", key)
		case s.Move != nil && (len(s.Move.From) == 0 || len(s.Move.To) == 0):
			return fmt.Errorf("has a move from or to no replicas in key %q", key)
		}
	}
	return nil
}

func list[T record](ctx context.Context, l *ledger, dir string, into *[]T) error {
	entries, err := l.session.List(ctx, dir)
	if err != nil {
		return err
	}
	return decodeAll(l.codec, entries, into)
}

func decodeAll[T record](codec *wire.Codec, entries []Entry, into *[]T) error {
	for _, e := range entries {
		value, err := decode[T](codec, e)
		if err != nil {
			return err
		}
		*into = append(*into, value)
	}
	return nil
}

// store writes a change. A large one takes several transactions, in an order that makes sense
// wherever it is cut off: a topic exists only once its partitions do, and a node is accepted only
// once it has left the ISRs that it must.
func (l *ledger) store(ctx context.Context, c change) error {
	t := txn{codec: l.codec}
	t.record(c)
	return l.write(ctx, t)
}

func (t *txn) record(c change) {
	for _, r := range c.Deleted { // first, so that the two keys share a transaction
		put(t, OpPut, deletedKey(r.Topic), r)
		t.delete(topicKey(r.Topic))
		for i := range r.Partitions {
			t.delete(partitionKey(replica.PartitionID{Topic: r.Topic, Partition: i}))
		}
	}
	for _, r := range c.Partitions {
		put(t, OpPut, partitionKey(r.ID), r)
	}
	for _, r := range c.Topics {
		put(t, OpPut, topicKey(r.ID), r)
	}
	for _, r := range c.Nodes {
		put(t, OpPut, nodeKey(r.Node.ID), r)
	}
	for _, id := range c.Forgotten {
		t.delete(deletedKey(id))
	}
}

func (l *ledger) write(ctx context.Context, t txn) error {
	const fenceOps, fenceBytes = 2, 1 << 10
	for ops := t.ops; len(ops) > 0 && t.err == nil; {
		n, bytes := 0, fenceBytes
		for ; n < min(len(ops), MaxTxnOps-fenceOps); n++ {
			if bytes += len(ops[n].Key) + len(ops[n].Value); bytes > MaxTxnBytes && n > 0 {
				break
			}
		}
		t.err, ops = l.writeFenced(ctx, ops[:n]), ops[n:]
	}
	return t.err
}

// writeFenced tries one transaction until its outcome is known.
func (l *ledger) writeFenced(ctx context.Context, ops []Op) error {
	next := l.fence
	next.Writes++
	t := txn{codec: l.codec}
	t.check(fenceKey, l.version)
	put(&t, OpPut, fenceKey, next)
	t.ops = append(t.ops, ops...)
	pace := backoff.Backoff{Min: 5 * time.Millisecond, Max: time.Second}
	for {
		version, err := t.commit(ctx, l.session)
		if errors.Is(err, ErrConflict) { // perhaps with an earlier try of this very transaction
			var stored fenceRecord
			if stored, version, err = l.readFence(ctx); err == nil && stored != next {
				err = errDeposed
			}
		}
		if err == nil {
			l.fence, l.version = next, version
			return nil
		}
		final := errors.Is(err, errDeposed) || errors.Is(err, ErrSessionEnded) || errors.Is(err, replica.ErrInvalidConfig) ||
			errors.Is(err, fileformat.ErrNewer) || errors.Is(err, fileformat.ErrDamaged) // the fence
		if final || !pace.Wait(ctx) {
			return err
		}
	}
}

func (t *txn) commit(ctx context.Context, session Session) (int64, error) {
	if t.err != nil {
		return 0, t.err
	}
	return session.Txn(ctx, t.ops...)
}
