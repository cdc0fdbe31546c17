package consume

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

var errHandlerExited = errors.New("a handler ended its goroutine without returning")

// service is one call of Serve. It has a lane for each partition: a goroutine with its own taker.
type service struct {
	ctx    context.Context
	cancel context.CancelFunc
	handle func(context.Context, *Run) error
	lanes  sync.WaitGroup

	// These are under Reader.mu.
	err    error
	swept  time.Time                                // when shedStuck last looked
	newest map[replica.TopicPartition]chan struct{} // closed when that lane has ended
}

func (s *service) fail(err error) {
	if s.err == nil {
		s.err = err
	}
	s.cancel()
}

// interrupt ends t's lane, if it has one.
func (t *taker) interrupt() {
	if t.cancel != nil {
		t.cancel()
	}
}

// Serve calls handle with one record at a time of each partition, and with different partitions
// concurrently. A record is finished if handle returns nil, and otherwise comes again.
//
// It returns, once every handler has, the first error that Take would have returned or that a
// handler returned while its context was alive, or else ctx's.
func (r *Reader) Serve(ctx context.Context, handle func(context.Context, *Run) error) error {
	s := &service{handle: handle, newest: map[replica.TopicPartition]chan struct{}{}}
	s.ctx, s.cancel = context.WithCancel(ctx)
	r.mu.Lock()
	r.comeBack(r.shared)
	r.service = s
	for c := range r.cursors {
		r.startLane(c)
		r.restart(c)
	}
	r.mu.Unlock()

	select {
	case <-s.ctx.Done():
	case <-r.taking.Done():
	}
	r.mu.Lock()
	s.cancel() // under mu, so that no lane starts from here on
	r.mu.Unlock()
	s.lanes.Wait()

	r.mu.Lock()
	defer r.mu.Unlock()
	r.service = nil
	r.attend()
	for c := range r.cursors {
		r.handTo(c, r.shared)
		r.restart(c)
	}
	switch {
	case s.err != nil:
		return s.err
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return r.stopped
}

// handTo gives c another taker. It empties the old one's turns, so its other cursors must follow.
func (r *Reader) handTo(c *cursor, t *taker) {
	if c.taker == t {
		return
	}
	for c.taker.ready.first != nil {
		c.taker.ready.pop()
	}
	c.missing = c.missing && c.notice == nil // if that notice is dropped, it must be given again
	r.rewind(c)
	c.taker = t
}

func (r *Reader) startLane(c *cursor) {
	s := r.service
	if s == nil || s.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(s.ctx)
	t := newTaker()
	t.service, t.cancel = s, cancel
	r.handTo(c, t)
	earlier, ended := s.newest[c.tp], make(chan struct{})
	s.newest[c.tp] = ended
	s.lanes.Go(func() {
		defer close(ended)
		defer cancel()
		if earlier != nil {
			<-earlier // the partition has come back while its old handler still runs
		}
		err := errHandlerExited
		defer func() { r.endLane(ctx, c, ended, err) }()
		err = r.runLane(ctx, t)
	})
}

func (r *Reader) runLane(ctx context.Context, t *taker) error {
	var run Run
	for {
		if err := r.await(ctx, t, &run, 1); err != nil || len(run.Records) == 0 {
			return err
		}
		if t.oversized {
			run.Records = []log.Record{detach(run.Records[0])}
		}
		if err := t.service.handle(ctx, &run); err != nil {
			return err
		}
	}
}

// endLane gives back the record that the lane did not finish, if any.
func (r *Reader) endLane(ctx context.Context, c *cursor, ended chan struct{}, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.undo(c.taker)
	c.unfinished = false
	r.progressed()
	if ctx.Err() == nil {
		r.service.fail(err)
	}
	if r.service.newest[c.tp] == ended {
		delete(r.service.newest, c.tp)
	}
}
