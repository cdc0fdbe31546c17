package produce

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

// closeWait bounds the flush in Close.
const closeWait = 5 * time.Second

var errClosed = fmt.Errorf("producer is %w", errcode.ErrClosed)

// Router is what a producer needs of a route.Router. Cached and Refresh are called under a mutex.
type Router interface {
	Topic(ctx context.Context, name string, create bool) (*replica.Topic, error)
	Cached(name string) *replica.Topic
	Reload(ctx context.Context, name string) (*replica.Topic, error)
	Refresh()
	Changed() <-chan struct{}
	Node(id replica.NodeID) (protocol.Node, error)
}

// Config is the root package's ProducerConfig, checked and with its defaults filled in.
type Config struct {
	Acks            replica.Acks
	DeliveryTimeout time.Duration
	// MaxRetries is how often a batch may be sent again after its first attempt.
	MaxRetries   int
	RetryBackoff time.Duration
	Linger       time.Duration
	BufferBytes  int
	Compression  log.Compression
	// Partitioner places a message that names no partition. A negative result means round robin.
	Partitioner func(m Message, partitions int) int32
	// Lifetime, if set, cuts the flush in Close short when it ends.
	Lifetime context.Context
}

// Message converts to and from the root package's Message.
type Message struct {
	Topic      string
	Key, Value []byte
	Headers    []log.Header
	Time       time.Time
	Partition  *int32
}

// Position converts to the root package's Position.
type Position struct {
	Topic     string
	Partition int32
	Offset    int64
}

// Callback hears how a send ended. It is an interface so that the root package can pass a function
// of its own Position type without allocating a wrapper for each record.
type Callback interface {
	Done(Position, error)
}

// Producer is safe for concurrent use.
type Producer struct {
	cfg     Config
	router  Router
	codec   *log.Codec
	budget  budget
	buffers pool[byte]
	slots   pool[Callback]

	// recent spares a sender that stays with one topic the mutex and the map.
	recent atomic.Pointer[topic]

	closing    atomic.Bool     // set under mu
	open       context.Context // ends when Close begins, and with it the waits for metadata and room
	stop       context.CancelFunc
	flushed    chan struct{} // closed once Close has stopped waiting for answers
	closed     chan struct{} // closed once Close is complete
	closeErr   error
	goroutines sync.WaitGroup // counts armed timers too

	mu       sync.Mutex // taken after a partition's
	topics   map[string]*topic
	active   map[*partition]struct{} // those with a batch whose callbacks have not all returned
	failures *failures
}

// New returns a producer, which must be closed.
func New(router Router, codec *log.Codec, cfg Config) *Producer {
	p := &Producer{
		cfg:      cfg,
		router:   router,
		codec:    codec,
		budget:   budget{limit: cfg.BufferBytes},
		flushed:  make(chan struct{}),
		closed:   make(chan struct{}),
		topics:   map[string]*topic{},
		active:   map[*partition]struct{}{},
		failures: &failures{},
	}
	p.open, p.stop = context.WithCancel(context.Background())
	changed := router.Changed()
	p.goroutines.Go(func() { p.watch(changed) })
	return p
}

// watch passes each change of metadata on to the partitions that have work.
func (p *Producer) watch(changed <-chan struct{}) {
	for {
		select {
		case <-changed:
		case <-p.flushed:
			return
		}
		changed = p.router.Changed()
		p.forgetDeletedTopics()
		for _, part := range p.activePartitions() {
			part.retryNow()
		}
	}
}

// activate reports false if the producer takes no more work.
func (p *Producer) activate(part *partition) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closing.Load() {
		return false
	}
	p.active[part] = struct{}{}
	return true
}

func (p *Producer) deactivate(part *partition) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.active, part)
}

func (p *Producer) activePartitions() []*partition {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.active))
}

// Close refuses new sends, flushes for at most closeWait, fails what is left and waits for the
// callbacks. Like Flush, it returns the failures that had no callback.
func (p *Producer) Close() error {
	p.mu.Lock()
	again, since := p.closing.Swap(true), p.failures
	p.mu.Unlock()
	if again {
		<-p.closed
		return p.closeErr
	}
	p.stop()
	ctx, cancel := context.WithTimeout(cmp.Or(p.cfg.Lifetime, context.Background()), closeWait)
	defer cancel()
	if p.drain(ctx) != nil {
		for _, part := range p.activePartitions() {
			part.shut(errClosed)
		}
	}
	close(p.flushed)
	p.goroutines.Wait()
	p.closeErr = p.reportFailures(since)
	close(p.closed)
	return p.closeErr
}
