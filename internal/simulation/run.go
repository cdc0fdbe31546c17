package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/replog/replog"
	"github.com/replog/replog/controller"
	"github.com/replog/replog/internal/history"
	"github.com/replog/replog/internal/wake"
	"github.com/replog/replog/internal/workload"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replogtest"
)

// healingTime bounds each stage of the recovery once all faults have ended.
const healingTime = 2 * time.Minute

// operatorDelay is how long a partition waits for a directory that will not open again.
const operatorDelay = 10 * time.Second

// Result is what a run found.
type Result struct {
	Violations []history.Violation
	// Counts says how often each of the Kinds happened.
	Counts   map[string]int
	Timeline string
}

// run is one seed's simulation. One goroutine drives it, and only the fields at the end are shared.
type run struct {
	t             *testing.T
	seed          uint64
	random        *rand.Rand
	plan          plan
	budget        *budget
	cluster       *replogtest.Cluster
	work          *workload.Workload
	nodes         []*node
	repairs       []repair // the earliest first
	networkHarmed bool
	image         *controller.Image
	auditor       auditor
	// clients are those that faults may hit, and mirrorClients the mirrors' among them.
	clients, mirrorClients []*replog.Client
	mirroring              *mirroring // nil with most seeds

	timeline     *history.Timeline
	acknowledged chan struct{}
	trap         atomic.Pointer[trap]
	mu           sync.Mutex
	result       *Result
}

// Run simulates one seed in a bubble of its own, and fills in result even if it ends the test.
func Run(t *testing.T, seed uint64, result *Result) {
	result.Counts = map[string]int{}
	defer func() {
		// This is how synctest reports goroutines that are blocked for good.
		if cause := recover(); cause != nil {
			stacks := make([]byte, 1<<20)
			detail := fmt.Sprintf("%v\n%s", cause, stacks[:runtime.Stack(stacks, true)])
			result.Violations = append(result.Violations, history.Violation{Rule: "goroutine-leak", Detail: detail})
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		r := &run{
			t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0x51)), result: result,
			timeline: history.NewTimeline(), acknowledged: make(chan struct{}, 1), auditor: newAuditor(seed),
		}
		defer func() { result.Timeline = r.timeline.String() }()
		r.setUp()
		r.strikeAll()
		r.work.Stop()
		r.heal()
		r.judge()
	})
}

func (r *run) startCluster(p plan) {
	r.plan = p
	r.budget = newBudget(r.plan)
	r.timeline.Notef("plan", "%v", r.plan)
	r.cluster = replogtest.NewCluster(observer{r.t, r}, replogtest.Config{
		Nodes: r.plan.nodes, Racks: r.plan.racks, Quorum: r.plan.voters > 0, Configure: r.plan.configure,
		Seed: r.random.Uint64(), BeforeDiskOp: r.beforeDiskOp,
	})
	for id := range replog.NodeID(r.plan.nodes) {
		r.nodes = append(r.nodes, &node{id: id + 1})
		r.setRunning(r.nodes[id], r.cluster.Node(id+1))
	}
	r.metadata()
	r.healNetwork()
}

func (r *run) setUp() {
	r.startCluster(newPlan(r.random))
	var err error
	r.work, err = workload.Start(r.t.Context(), workload.Config{
		Seed: r.seed, Nodes: ids(r.nodes), Racks: r.plan.racks, NewClient: r.cluster.NewClient, Timeline: r.timeline, Pause: r.plan.session / 2,
		Budget: workload.Budget{PowerLoss: r.plan.powerLoss, DiskLoss: r.plan.diskLoss}, Brokers: r.brokers,
		OnAck: func() {
			wake.Signal(r.acknowledged)
			wake.Signal(r.auditor.acknowledged)
		},
	})
	r.must(err)
	r.t.Cleanup(r.work.Close)
	if r.clients = r.work.Clients(); hasMirror(r.seed) {
		r.startMirroring()
	}
}

func (r *run) must(err error) {
	if err != nil {
		r.t.Fatal(err)
	}
}

func actor(id replog.NodeID) string { return fmt.Sprintf("node%d", id) }

func (r *run) note(n *node, format string, args ...any) {
	r.timeline.Notef(actor(n.id), format, args...)
}

func (r *run) strikeAll() {
	r.wait(r.plan.session/2, nil)
	for range r.plan.strikes {
		a := pick(r.random, r.plan.aims...)
		victim := a.find(r)
		if victim < 1 {
			victim, a = pick(r.random, r.nodes...).id, aims()[0]
		}
		r.strike(r.nodes[victim-1], a)
		r.wait(upTo(r.random, r.plan.pause), nil)
		r.countWaits()
	}
}

// strike tries a few faults, until one applies.
func (r *run) strike(n *node, a aim) {
	for range 3 {
		f := pick(r.random, r.plan.faults...)
		if f.strike(r, n) {
			r.note(n, "FAULT %s, %s", f.name, a.name)
			r.count(f.name)
			r.count(a.name)
			return
		}
	}
}

// heal ends the faults, and has every node run with all its directories.
func (r *run) heal() {
	r.timeline.Notef("plan", "all faults end")
	unwell := func(n *node) bool { return n.running == nil }
	r.endFaults()
	for _, n := range r.nodes {
		// Only a restart ends the failure of a directory.
		if r.mayHaveFailed(n) {
			r.killNode(n)
		}
	}
	for deadline := time.Now().Add(healingTime); len(r.repairs) > 0 || slices.ContainsFunc(r.nodes, unwell); {
		if time.Now().After(deadline) {
			r.violate("not-healed", "a node does not start or stop")
			return
		}
		r.endFaults()
		r.wait(r.plan.session/4, nil)
	}
}

// attend does an operator's part while a stage of the healing runs.
func (r *run) attend(stage func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), healingTime)
	defer cancel()
	settled := make(chan struct{})
	var err error
	go func() {
		defer close(settled)
		err = stage(ctx)
	}()
	r.wait(operatorDelay, settled)
	r.replaceAwaitedDisks()
	r.wait(2*healingTime, settled) // A decayed node may yet stop, and need its operator.
	<-settled
	if err != nil {
		r.noteMetadata()
	}
	return err
}

// awaitRefill waits for the nodes with new disks, which one may get as late as the end of a stage.
func (r *run) awaitRefill() {
	empty := func(n *node) bool { return r.budget.damaged[n.id] == emptied && !r.restored(n.id) }
	for deadline := time.Now().Add(healingTime); slices.ContainsFunc(r.nodes, empty); r.wait(r.plan.session/4, nil) {
		if time.Now().After(deadline) {
			r.violate("not-healed", "a node with new disks does not catch up")
			r.noteMetadata()
			return
		}
	}
}

// readDisks kills every node, and has the disks read that hold no damage.
func (r *run) readDisks(read func(replog.NodeID, log.Storage, []string) error) {
	r.awaitRefill()
	for _, n := range r.nodes {
		r.kill(n)
	}
	for _, n := range r.nodes {
		if r.budget.damaged[n.id] != decayed {
			if err := read(n.id, r.cluster.Storage(n.id), r.plan.dirs); err != nil {
				r.violate("replica-unreadable", "node %d: %v", n.id, err)
			}
		}
	}
}

func (r *run) judge() {
	settled := r.attend(r.work.Settle) == nil
	caughtUp := settled && r.mirroring != nil && r.attendMirrors(r.mirroring.catchUp)
	if settled {
		r.readDisks(r.work.ReadReplicas)
	}
	if caughtUp {
		r.finishMirroring()
	}
	for _, n := range r.nodes {
		r.kill(n)
	}
	if r.mirroring != nil {
		r.mirroring.close()
	}
	r.work.Close()
	r.countHistory(r.work.History())
	for _, v := range history.Check(r.work.History()) {
		r.violate(v.Rule, "%s", v.Detail)
	}
}

// noteMetadata records what each node makes of a cluster that has not healed.
func (r *run) noteMetadata() {
	for _, n := range r.nodes {
		if n.running != nil {
			ctx, cancel := context.WithTimeout(r.t.Context(), r.plan.session)
			r.note(n, "in sync: %v", n.running.WaitInSync(ctx))
			cancel()
		}
	}
	image, _ := r.metadata()
	for topic := range image.Topics() {
		for i, state := range topic.Partitions {
			if len(state.ISR) < len(state.Replicas) || state.Move != nil || len(state.Dropped) > 0 {
				r.timeline.Notef("metadata", "%s-%d (%v) is %+v", topic.Name, i, topic.ID, state)
			}
		}
	}
}
