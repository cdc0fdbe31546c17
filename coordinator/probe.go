package coordinator

import (
	"context"
	"time"

	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

// probe appends a record that means nothing. On a node that is not Confirmed, only a committed
// write can show that no other node has taken over. It needs the lock.
func (s *shard) probe() (*replica.Pending, error) {
	var b log.Builder
	b.Add(log.Record{UnixMilli: time.Now().UnixMilli(), Key: []byte{probeKind}})
	return s.append(&b)
}

// confirm returns nil if no other node had taken over when it was called.
func (s *shard) confirm(ctx context.Context) error {
	if err := s.acquire(ctx); err != nil {
		return err
	}
	write, err := s.probe()
	s.unlock()
	if err != nil {
		return err
	}
	return s.await(ctx, write)
}
