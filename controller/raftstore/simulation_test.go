package raftstore

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/replica"
)

// Two remote users raise a counter with no deadline, so each attempt ends in success or conflict,
// and the counter must equal the successes. The seed fixes the faults, but not the scheduling.
func TestACounterStaysExactUnderRandomFaults(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			inCluster(t, 3, func(c *cluster) {
				c.net.Delay("", "", time.Millisecond)
				c.up(1, 2, 3, remoteID-1, remoteID)
				var counted atomic.Int64
				var users sync.WaitGroup
				quit, stop := context.WithCancel(c.Context())
				defer stop()
				for _, id := range []replica.NodeID{remoteID - 1, remoteID} {
					se, err := c.stores[id].NewSession(c.Context(), time.Hour)
					require.NoError(c, err)
					users.Go(func() { c.count(quit, se, &counted) })
				}
				r := rand.New(rand.NewPCG(seed, 0))
				for range 15 {
					c.injectFault(r)
				}
				stop()
				users.Wait()
				require.Positive(c, counted.Load())
				require.Equal(c, strconv.FormatInt(counted.Load(), 10), c.get(c.session(1), "d/counter"))
			})
		})
	}
}

func (c *cluster) count(quit context.Context, se controller.Session, counted *atomic.Int64) {
	for quit.Err() == nil {
		floor := counted.Load()
		entry, err := se.Get(c.Context(), "d/counter")
		n, _ := strconv.ParseInt(string(entry.Value), 10, 64)
		if err == nil && n < floor {
			c.Errorf("read %d after %d was acknowledged", n, floor)
		}
		if err == nil {
			_, err = se.Txn(c.Context(), expect("d/counter", entry.Version), put("d/counter", strconv.FormatInt(n+1, 10)))
		}
		if err == nil {
			counted.Add(1)
		} else if !errors.Is(err, controller.ErrConflict) {
			c.Errorf("counting: %v", err)
			return
		}
		time.Sleep(rand.N(100 * time.Millisecond))
	}
}

func (c *cluster) injectFault(r *rand.Rand) {
	wait := func() { time.Sleep(time.Duration(r.Int64N(int64(1200 * time.Millisecond)))) }
	victim, other := replica.NodeID(1+r.IntN(len(c.voters))), replica.NodeID(1+r.IntN(len(c.voters)))
	switch r.IntN(7) {
	case 0:
		c.powerOff(r.Uint64(), c.ids()...)
		c.start()
	case 1:
		c.kill(victim)
		wait()
		c.start(victim)
	case 2:
		c.ready()
		c.wipe(victim)
		c.start(victim)
	case 3:
		c.isolate(victim)
	case 4:
		c.net.Cut(host(victim), host(other))
	case 5:
		c.net.Reset("", "")
	case 6:
		c.stop(victim)
		c.start(victim)
	}
	c.slowDisks(time.Duration(r.IntN(20)) * time.Millisecond)
	wait()
	c.net.Heal()
	c.net.Delay("", "", time.Millisecond)
}
