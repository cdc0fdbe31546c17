package consume

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/route"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

var errClosed = fmt.Errorf("consumer is %w", errcode.ErrClosed)

// Config holds a Reader's settings. It has no defaults.
type Config struct {
	Router *route.Router
	Codec  *log.Codec
	Logger *slog.Logger
	// PrefetchBytes bounds the batches held, give or take one for each leader.
	PrefetchBytes int
	// OutOfRange is where to go on from a position that the log does not have. Nil: nowhere.
	OutOfRange *Start
}

// Reader reads the partitions assigned to it. One goroutine at a time may call Take, TakeMore and
// Untake; any may call the rest, and none of those waits for the network.
type Reader struct {
	cfg     Config
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	workers sync.WaitGroup
	arrived chan struct{} // holds a token if ready may have grown
	lost    chan struct{} // holds a token if a partition may be without a leader
	decoded []log.Record  // the taker's scratch space
	dirty   int           // how much of decoded points at old records

	mu          sync.Mutex
	closed      bool
	topics      map[string]*topic
	fetchers    map[replica.NodeID]*fetcher
	ready       turns // the cursors that may have something to take
	open        openBatch
	last        lastTake
	heldBytes   int
	heldRecords int
	servings    uint64 // how often a fetch has brought a partition records
}

// NewReader returns a Reader with no partitions. It must be closed.
func NewReader(cfg Config) *Reader {
	r := &Reader{
		cfg:      cfg,
		arrived:  make(chan struct{}, 1),
		lost:     make(chan struct{}, 1),
		topics:   map[string]*topic{},
		fetchers: map[replica.NodeID]*fetcher{},
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.workers.Go(r.followMetadata)
	return r
}

// Close drops every partition and ends a running Take. It waits for no node, and never fails.
func (r *Reader) Close() error {
	r.mu.Lock()
	r.closed = true
	r.cancel()
	for _, t := range r.topics {
		t.following = false
		for _, c := range t.cursors {
			r.drop(c)
		}
		r.forgetIfUnused(t)
	}
	r.mu.Unlock()
	r.workers.Wait()
	return nil
}

// Follow assigns every partition of a topic, now and later. Those that exist now are read from s,
// and the others from their beginning.
func (r *Reader) Follow(name string, s Start) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	t := r.ensureTopic(name)
	t.following, t.start = true, s
	r.placeTopic(t)
}

// Add assigns a partition, to be read from s. One that is already assigned stays where it is.
func (r *Reader) Add(tp replica.TopicPartition, s Start) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	if t := r.ensureTopic(tp.Topic); t.cursors[tp.Partition] == nil {
		r.place(r.newCursor(t, tp.Partition, s), false)
	}
}

// Drop takes away a partition that Add assigned. No later Take returns anything of it.
func (r *Reader) Drop(tp replica.TopicPartition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.topics[tp.Topic]; t != nil && !t.following && t.cursors[tp.Partition] != nil {
		r.drop(t.cursors[tp.Partition])
		r.forgetIfUnused(t)
	}
}

// Seek has a partition read from s. No later Take returns what was fetched before.
func (r *Reader) Seek(tp replica.TopicPartition, s Start) error {
	return r.change([]replica.TopicPartition{tp}, func(c *cursor) {
		r.moveTo(c, s)
		r.restart(c)
	})
}

// SetPaused stops or resumes the reading of partitions. What was prefetched of a paused one is let
// go, so that it cannot use up the others' room.
func (r *Reader) SetPaused(tps []replica.TopicPartition, paused bool) error {
	return r.change(tps, func(c *cursor) {
		if c.paused == paused {
			return
		}
		if c.paused = paused; paused {
			r.rewind(c)
		} else {
			r.restart(c)
		}
	})
}

// change applies f to all of the partitions, or to none if one is not assigned. A partition of a
// followed topic counts as assigned before it is known to exist.
func (r *Reader) change(tps []replica.TopicPartition, f func(*cursor)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return errClosed
	}
	for _, tp := range tps {
		if t := r.topics[tp.Topic]; t == nil || tp.Partition < 0 || !t.following && t.cursors[tp.Partition] == nil {
			return fmt.Errorf("%w: partition %s is not assigned to this consumer", errcode.ErrInvalidConfig, tp)
		}
	}
	for _, tp := range tps {
		t := r.topics[tp.Topic]
		if t.cursors[tp.Partition] == nil {
			r.newCursor(t, tp.Partition, t.start)
		}
		f(t.cursors[tp.Partition])
	}
	return nil
}

// Assignment returns, in order, the partitions that were added and those that followed topics are
// known to have.
func (r *Reader) Assignment() []replica.TopicPartition {
	r.mu.Lock()
	defer r.mu.Unlock()
	var tps []replica.TopicPartition
	for _, t := range r.topics {
		for _, c := range t.cursors {
			if _, exists := route.LeaderOf(t.state, c.tp.Partition); exists || !t.following {
				tps = append(tps, c.tp)
			}
		}
	}
	slices.SortFunc(tps, func(a, b replica.TopicPartition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return tps
}

// Positions returns, for each partition whose start has been looked up, the place after all that
// has been taken.
func (r *Reader) Positions() map[replica.TopicPartition]Offset {
	r.mu.Lock()
	defer r.mu.Unlock()
	positions := map[replica.TopicPartition]Offset{}
	for _, t := range r.topics {
		for _, c := range t.cursors {
			if c.start.exact {
				positions[c.tp] = c.taken
			}
		}
	}
	return positions
}

func (r *Reader) newCursor(t *topic, partition int32, s Start) *cursor {
	c := &cursor{tp: replica.TopicPartition{Topic: t.name, Partition: partition}, topic: t}
	r.moveTo(c, s)
	t.cursors[partition] = c
	return c
}

func (r *Reader) drop(c *cursor) {
	r.moveTo(c, Start{})
	r.assign(c, nil)
	delete(c.topic.cursors, c.tp.Partition)
}
