package produce

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

var seeds = flag.Uint64("seeds", 60, "how many seeds TestOutcomesAreTruthfulUnderFaults runs")

// A seed fixes the settings and the odds, but not the order in which goroutines draw on them.
func TestOutcomesAreTruthfulUnderFaults(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { newStorm(t, seed).run() })
		})
	}
}

const stormPartitions, stormSenders, stormSends = 2, 4, 60

// storm runs senders against a cluster that loses, delays and refuses requests and moves leaders.
type storm struct {
	t       *testing.T
	cluster *cluster
	acks    replica.Acks
	odds    int // one request in about a sixth of this many meets a fault
	late    sync.WaitGroup

	mu    sync.Mutex
	rand  *rand.Rand
	sends map[string]*sent
	heard []*sent // asynchronous sends, in the order of their callbacks
}

type sent struct {
	sender, n int
	partition int32
	outcomes  int
	position  Position
	err       error
}

func newStorm(t *testing.T, seed uint64) *storm {
	s := &storm{t: t, cluster: newCluster(t, stormPartitions), rand: rand.New(rand.NewPCG(seed, 0)), sends: map[string]*sent{}}
	s.odds, s.acks = pick(s, 10, 30, 100), pick(s, replica.AcksAll, replica.AcksAll, replica.AcksLeader, replica.AcksNone)
	s.cluster.limitBatches(pick(s, 300, 600, 4000))
	s.cluster.handle(s.misbehave)
	return s
}

func (s *storm) intN(n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rand.IntN(n)
}

func pick[T any](s *storm, choices ...T) T { return choices[s.intN(len(choices))] }

func (s *storm) pause() time.Duration {
	return time.Duration(s.intN(pick(s, 1, 3, 3, 20, 300))) * time.Millisecond
}

func (s *storm) misbehave(ctx context.Context, r request) (protocol.Ack, error) {
	delay := s.pause()
	switch s.intN(s.odds) {
	case 0:
		return nil, replica.ErrNotEnoughReplicas
	case 1:
		return answer(delay, -1, pick(s, replica.ErrNotLeader, replica.ErrNotEnoughReplicas, replica.ErrMessageTooLarge)), nil
	case 2: // the request is lost
		return answer(pick(s, delay, never), -1, errLost), nil
	case 3: // the reply is lost
		_, _ = s.cluster.write(r)
		return answer(pick(s, delay, never), -1, errLost), nil
	case 4: // the request arrives after its connection broke
		if s.acks != replica.AcksNone { // which has no number to fence it by
			r.Batch = slices.Clone(r.Batch)
			s.late.Go(func() {
				time.Sleep(delay + 3*s.pause())
				_, _ = s.cluster.write(r)
			})
		}
		return answer(delay, -1, errLost), nil
	case 5: // the disk is slow
		time.Sleep(s.pause())
	}
	return s.cluster.serve(delay)(ctx, r)
}

func (s *storm) run() {
	p := s.cluster.producer(func(cfg *Config) {
		cfg.Acks = s.acks
		cfg.DeliveryTimeout = pick(s, 50*time.Millisecond, 400*time.Millisecond, 5*time.Second)
		cfg.MaxRetries = pick(s, 0, 2, math.MaxInt, math.MaxInt)
		cfg.Linger = pick(s, 0, 0, 2*time.Millisecond)
		cfg.BufferBytes = pick(s, 8<<10, 1<<20)
		cfg.Compression = pick(s, log.NoCompression, log.Snappy)
	})
	calm, endStorm := context.WithCancel(s.t.Context())
	var senders, elections sync.WaitGroup
	elections.Go(func() {
		for ; calm.Err() == nil; time.Sleep(time.Millisecond + 3*s.pause()) {
			s.cluster.elect(s.intN(stormPartitions), pick(s, 1, 2, 3, 4, replica.NoNode))
			if s.intN(2) == 0 {
				s.cluster.Refresh()
			}
		}
	})
	for sender := range stormSenders {
		senders.Go(func() {
			for n := range stormSends {
				s.send(p, sender, n)
			}
		})
	}
	senders.Wait()
	endStorm()
	elections.Wait()
	require.NoError(s.t, p.Flush(s.t.Context()))
	s.heal(p)
	s.late.Wait()
	require.NoError(s.t, p.Close())
	s.check()
}

// heal shows that no fault leaves a partition unable to write.
func (s *storm) heal(p *Producer) {
	s.cluster.handle(s.cluster.serve(0))
	time.Sleep(time.Second) // for slow disks
	for i := range stormPartitions {
		s.cluster.elect(i, 1)
	}
	s.cluster.Refresh()
	for i := range int32(stormPartitions) {
		key := fmt.Sprint("healed ", i)
		s.sends[key] = &sent{sender: -1, partition: i, outcomes: 1, position: send(s.t, p, messageTo(i, key))}
	}
}

func (s *storm) send(p *Producer, sender, n int) {
	record := &sent{sender: sender, n: n, partition: int32(s.intN(stormPartitions))}
	key := fmt.Sprintf("%d/%d", sender, n)
	m := messageTo(record.partition, key)
	m.Value = make([]byte, s.intN(200))
	s.mu.Lock()
	s.sends[key] = record
	s.mu.Unlock()
	if s.intN(4) == 0 {
		time.Sleep(s.pause())
	}
	if s.intN(4) == 0 {
		ctx, cancel := context.WithTimeout(s.t.Context(), pick(s, s.pause(), s.pause(), never))
		defer cancel()
		record.position, record.err = p.Send(ctx, m)
		record.outcomes++
		return
	}
	assert.NoError(s.t, p.SendAsync(s.t.Context(), m, callbackFunc(func(position Position, err error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		record.position, record.err = position, err
		record.outcomes++
		s.heard = append(s.heard, record)
	})))
}

func (s *storm) check() {
	offsets := map[string]int64{}
	for partition := range int32(stormPartitions) {
		var stored []*sent
		for _, r := range s.cluster.records(partition) {
			key := string(r.Key)
			_, twice := offsets[key]
			require.False(s.t, twice, "%s is stored twice", key)
			require.Equal(s.t, s.sends[key].partition, partition)
			offsets[key] = r.Offset
			stored = append(stored, s.sends[key])
		}
		s.requireInOrder(stored, "stored")
	}
	s.requireInOrder(s.heard, "called back")
	for key, record := range s.sends {
		offset, stored := offsets[key]
		require.Equal(s.t, 1, record.outcomes, key)
		switch {
		case record.err == nil:
			require.True(s.t, stored, "%s was acknowledged", key)
			if s.acks == replica.AcksNone {
				offset = -1
			}
			require.Equal(s.t, Position{topicName, record.partition, offset}, record.position, key)
		case !errors.Is(record.err, replica.ErrOutcomeUnknown):
			require.False(s.t, stored, "%s is stored despite: %v", key, record.err)
		}
	}
}

func (s *storm) requireInOrder(records []*sent, what string) {
	next := map[[2]int]int{}
	for _, r := range records {
		lane := [2]int{r.sender, int(r.partition)}
		require.GreaterOrEqual(s.t, r.n, next[lane], "%d/%d is %s out of order", r.sender, r.n, what)
		next[lane] = r.n + 1
	}
}
