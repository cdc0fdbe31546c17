//go:build unix

package processes_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/history"
	"github.com/replog/replog/internal/workload"
	"github.com/replog/replog/log"
)

var (
	kills     = flag.Int("kills", 4, "how many times to kill one, two or all three nodes")
	firstSeed = flag.Uint64("first-seed", 0, "the seed of the first cluster (default random)")
)

// killsPerCluster is when a new cluster starts, whose seed brings other topics and clients.
const killsPerCluster = 12

func TestKillsAndPausesBreakNoPromise(t *testing.T) {
	binary, seed := build(t), *firstSeed
	if seed == 0 {
		seed = 1 + rand.Uint64N(1e9)
	}
	for left := *kills; left > 0 && !t.Failed(); left, seed = left-killsPerCluster, seed+1 {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			r := newRun(newCluster(t, binary), seed)
			r.injure(min(left, killsPerCluster))
			r.judge()
		})
	}
}

// run is a cluster under load.
type run struct {
	*cluster
	dice     *rand.Rand
	load     *workload.Workload
	observer *replog.Client
	acked    chan struct{}

	kills, victims, pauses int
}

func newRun(c *cluster, seed uint64) *run {
	c.start(nodeIDs...)
	r := &run{cluster: c, dice: rand.New(rand.NewPCG(seed, 0)), observer: c.newClient(), acked: make(chan struct{})}
	var err error
	r.load, err = workload.Start(c.within(patience), workload.Config{
		Seed: seed, Nodes: nodeIDs, NewClient: c.newClient, Timeline: c.timeline, Pause: 50 * time.Millisecond,
		OnAck: func() {
			select {
			case r.acked <- struct{}{}:
			default:
			}
		},
	})
	require.NoError(c.t, err)
	c.t.Cleanup(r.load.Close)
	return r
}

// injure deals faults from a shuffled deck, so that four kills see every kind.
func (r *run) injure(kills int) {
	deck := []func(){
		func() { r.crash(1) }, func() { r.crash(1) }, func() { r.crash(2) }, func() { r.crash(3) }, r.stumble, r.freeze,
	}
	for r.kills < kills {
		for _, card := range r.dice.Perm(len(deck)) {
			if isKill := card < 4; isKill && r.kills == kills {
				continue
			}
			require.True(r.t, r.awaitAcks(1+r.dice.IntN(8), patience), "the cluster no longer acknowledges")
			deck[card]()
		}
	}
}

// awaitAcks returns just as a send is acknowledged, which is the worst moment for a fault.
func (r *run) awaitAcks(n int, limit time.Duration) bool {
	timeout := r.within(limit).Done()
	for range n {
		select {
		case <-r.acked:
		case <-timeout:
			return false
		}
	}
	return true
}

func (r *run) pick(n int) []replog.NodeID {
	ids := slices.Clone(nodeIDs)
	r.dice.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	return ids[:n]
}

func (r *run) crash(n int) {
	victims := r.pick(n)
	r.kill(victims...)
	r.kills, r.victims = r.kills+1, r.victims+n
	if n == 1 && r.dice.IntN(3) > 0 { // The others move on, if their topics' settings let them.
		r.awaitAcks(8, sessionTimeout)
	}
	r.start(victims...)
}

// stumble pauses nodes for less than their sessions last.
func (r *run) stumble() {
	victims := r.pick(1 + r.dice.IntN(2))
	r.signal(syscall.SIGSTOP, victims...)
	<-r.within(sessionTimeout / 4).Done()
	r.signal(syscall.SIGCONT, victims...)
	r.pauses++
}

// freeze pauses a node until the others have given it up.
func (r *run) freeze() {
	victim := r.pick(1)[0]
	r.awaitLiveness(victim, true)
	r.signal(syscall.SIGSTOP, victim)
	r.awaitLiveness(victim, false)
	r.awaitAcks(4, sessionTimeout/2)
	r.signal(syscall.SIGCONT, victim)
	r.pauses++
}

func (r *run) awaitLiveness(id replog.NodeID, live bool) {
	for deadline := r.within(patience); ; {
		info, _ := r.observer.DescribeCluster(r.within(sessionTimeout))
		if slices.ContainsFunc(info.Nodes, func(n replog.NodeInfo) bool { return n.ID == id && n.Live == live }) {
			return
		}
		require.NoError(r.t, deadline.Err(), "node %d never had Live = %t", id, live)
		<-r.within(sessionTimeout / 10).Done()
	}
}

func (r *run) judge() {
	_ = r.load.Settle(r.t.Context()) // The history keeps a failure.
	r.load.Close()
	r.kill(nodeIDs...)
	for _, id := range nodeIDs {
		require.NoError(r.t, r.load.ReadReplicas(id, log.Disk(), []string{r.dir(id)}))
	}
	h, outcomes := r.load.History(), map[history.Outcome]int{}
	for _, send := range h.Sends {
		outcomes[send.Outcome]++
	}
	r.t.Logf("%d kills of %d processes, %d pauses; sends: %v", r.kills, r.victims, r.pauses, outcomes)
	for _, v := range history.Check(h) {
		r.t.Errorf("violation %v", v)
	}
	require.NotEmpty(r.t, h.Replicas)
}
