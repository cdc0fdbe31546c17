package replica

import "sync"

// partitionSet holds the few partitions that need some attention, so that idle ones cost nothing.
// It may be used with a partition's mutex held.
type partitionSet struct {
	mu      sync.Mutex
	members map[*partition]struct{}
}

func (s *partitionSet) add(p *partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members == nil {
		s.members = map[*partition]struct{}{}
	}
	s.members[p] = struct{}{}
}

func (s *partitionSet) remove(p *partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.members, p)
}

func (s *partitionSet) empty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.members) == 0
}

func (s *partitionSet) list() []*partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := make([]*partition, 0, len(s.members))
	for p := range s.members {
		list = append(list, p)
	}
	return list
}
