package replica

import "slices"

// A partition can come back to a node that is still removing its last replica of it.

// retiredByID returns the replicas whose logs are yet to be deleted or set aside.
func (m *Manager) retiredByID() map[PartitionID][]*partition {
	byID := map[PartitionID][]*partition{}
	for _, p := range m.retired.list() {
		byID[p.id] = append(byID[p.id], p)
	}
	return byID
}

// succeed keeps a new replica from any role while one of the retired has its path.
func (p *partition) succeed(retired []*partition) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, old := range retired {
		if old.dir == p.dir && !old.disposed.Load() {
			p.predecessors = append(p.predecessors, old)
		}
	}
}

// makeWay follows the removal of the replica's log.
func (p *partition) makeWay() {
	p.disposed.Store(true)
	if next := p.m.lookup(p.id); next != nil {
		next.mu.Lock()
		defer next.mu.Unlock()
		if i := slices.Index(next.predecessors, p); i >= 0 {
			next.predecessors = slices.Delete(next.predecessors, i, i+1)
			next.settle()
		}
	}
}

// refuseIfEarly handles a fetch that has reached a retired replica. One for a later leader epoch is
// meant for its successor, so the connection is ended for the follower to ask again. It needs mu.
func (p *partition) refuseIfEarly(c *cursor) {
	if p.chore >= setAsideChore && c.fetch.LeaderEpoch > p.state.LeaderEpoch {
		p.m.spawn(func() { _ = c.feed.stream.Close() })
	}
}
