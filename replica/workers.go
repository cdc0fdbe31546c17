package replica

import "sync"

// workers runs one kind of job for partitions, on goroutines that exist only while there is work.
// Callers queue a partition at most once at a time, which bounds the queue.
type workers struct {
	m     *Manager
	limit int
	job   func(*partition)

	mu      sync.Mutex
	running int
	queue   []*partition
}

// add may be called with a partition's mu held. Once the Manager is closing it does nothing.
func (w *workers) add(p *partition) {
	w.mu.Lock()
	start := w.running < w.limit
	if start {
		w.running++
	} else {
		w.queue = append(w.queue, p)
	}
	w.mu.Unlock()
	if start {
		w.m.spawn(func() {
			for ; p != nil; p = w.next() {
				w.job(p)
			}
		})
	}
}

func (w *workers) next() *partition {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) == 0 || w.m.ctx.Err() != nil {
		w.running--
		return nil
	}
	p := w.queue[0]
	w.queue[0], w.queue = nil, w.queue[1:]
	return p
}
