package raftstore

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

var linearizabilitySeeds = flag.Uint64("histories", 3, "how many histories to check for linearizability")

// A seed fixes the faults, but not the scheduling.
func TestTheStoreIsLinearizableUnderFaults(t *testing.T) {
	for seed := range *linearizabilitySeeds {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			var w workload
			inCluster(t, 3+2*int(seed%3/2), func(c *cluster) { w.run(c, rand.New(rand.NewPCG(seed, 0))) })
			fates := map[txnFate]int{}
			for _, op := range w.ops {
				if txn, ok := op.Input.(transaction); ok {
					fates[txn.fate]++
				}
			}
			t.Logf("%d accesses; transactions: %d applied, %d conflicted, %d unknown", len(w.ops), fates[applied], fates[conflicted], fates[unknown])
			require.Positive(t, fates[applied])
			if !assert.Equal(t, porcupine.Ok, w.verdict()) {
				for _, op := range w.ops {
					t.Logf("%d to %d: %+v", op.Call, op.Return, op.Input)
				}
			}
		})
	}
}

// workload has a user on each voter, and two on remote nodes.
type workload struct {
	history
	versions sync.Map // of each writeID, as first seen
}

func (w *workload) run(c *cluster, r *rand.Rand) {
	c.net.Delay("", "", time.Millisecond)
	c.up(append(c.ids(), remoteID-1, remoteID)...)
	var users sync.WaitGroup
	defer users.Wait()
	ctx, stop := context.WithCancel(c.Context())
	defer stop()
	used := map[*Store]bool{}
	for range 7 {
		for _, id := range append(c.ids(), remoteID-1, remoteID) {
			if s := c.stores[id]; !used[s] {
				u := &user{workload: w, t: c.T, random: rand.New(rand.NewPCG(r.Uint64(), 0))}
				used[s] = true
				users.Go(func() { u.run(ctx, s) })
			}
		}
		time.Sleep(300 * time.Millisecond)
		c.disturb(r)
	}
	c.ready()
	last := &user{workload: w, t: c.T, session: c.session(remoteID)}
	require.NoError(c, last.list(c.within(time.Minute)))
}

// disturb adds faults that aim at the leader to those of injectFault.
func (c *cluster) disturb(r *rand.Rand) {
	leader := c.leader()
	switch r.IntN(8) {
	case 0:
		c.isolate(leader)
	case 1, 5: // It sleeps through the election of another, and its users still reach it.
		c.stallOnce(leader, 3*time.Second)
		for _, id := range c.ids() {
			c.net.Cut(host(leader), host(id))
			c.net.Cut(host(id), host(leader))
		}
		time.Sleep(3 * time.Second)
	case 2:
		c.net.Mute("", host(leader))
	case 3:
		c.powerOff(r.Uint64(), leader)
		c.start(leader)
	case 4:
		c.outrun(leader%replica.NodeID(len(c.voters)) + 1)
	default:
		c.injectFault(r)
		return
	}
	time.Sleep(time.Duration(r.Int64N(int64(3 * time.Second))))
	if r.IntN(2) == 0 {
		c.net.Reset("", "")
	}
	c.net.Heal()
	c.net.Delay("", "", time.Millisecond)
}

// stallOnce holds up a voter's next sync.
func (c *cluster) stallOnce(id replica.NodeID, d time.Duration) {
	disk := c.disk(id)
	disk.Intercept(func(op log.Op, _ string) error {
		if op == log.OpSync {
			disk.Intercept(nil)
			time.Sleep(d)
		}
		return nil
	})
}

// outrun writes so much while a voter is down that it needs a snapshot.
func (c *cluster) outrun(id replica.NodeID) {
	c.ready()
	c.kill(id)
	se, err := c.stores[remoteID].NewSession(c.within(time.Minute), time.Hour)
	require.NoError(c, err)
	const each = minCompactionBytes / 3
	for range 8 {
		c.txn(se, put("ballast/x", strings.Repeat("x", each)))
	}
	c.start(id)
}

// user reads and writes through one store, for as long as that runs.
type user struct {
	*workload
	t       *testing.T
	random  *rand.Rand
	session controller.Session
	seen    [historyKeys]writeID
}

func historyKey(i int) string { return fmt.Sprint("d/", i) }

func (u *user) run(ctx context.Context, s *Store) {
	var err error
	if u.session, err = s.NewSession(ctx, time.Hour); err != nil {
		return
	}
	calls := []func(context.Context) error{u.get, u.list, u.txn, u.txn}
	for !errors.Is(err, controller.ErrSessionEnded) && backoff.Sleep(ctx, time.Duration(1+u.random.IntN(100))*time.Millisecond) {
		call, patience := calls[u.random.IntN(len(calls))], time.Second
		if err != nil { // Each transaction of unknown fate may double the checker's work.
			call = u.list
		} else if u.random.IntN(20) == 0 {
			patience = 3 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		err = call(ctx)
		cancel()
	}
}

func (u *user) get(ctx context.Context) error {
	key, began := u.random.IntN(historyKeys), u.now()
	entry, err := u.session.Get(ctx, historyKey(key))
	if err == nil {
		u.saw(began, key, entry)
	}
	return err
}

// list counts as one read of each key, since it need not be a snapshot.
func (u *user) list(ctx context.Context) error {
	began := u.now()
	entries, err := u.session.List(ctx, "d")
	if err != nil {
		return err
	}
	for key := range historyKeys {
		var entry controller.Entry
		if i := slices.IndexFunc(entries, func(e controller.Entry) bool { return e.Key == historyKey(key) }); i >= 0 {
			entry = entries[i]
		}
		u.saw(began, key, entry)
	}
	return nil
}

func (u *user) saw(began int64, key int, entry controller.Entry) {
	id, _ := strconv.Atoi(string(entry.Value))
	u.seen[key] = writeID(id)
	u.add(began, keyRead{key, u.seen[key]})
	u.noteVersion(u.seen[key], entry.Version)
}

func (u *user) noteVersion(id writeID, version int64) {
	first, _ := u.versions.LoadOrStore(id, version)
	assert.Equal(u.t, first, version, "write %d has two versions", id)
}

// txn checks one key against what the user last saw, and puts or deletes one or two.
func (u *user) txn(ctx context.Context) error {
	began := u.now()
	id, checked := writeID(began), u.random.IntN(historyKeys)
	stored, _ := u.versions.Load(u.seen[checked])
	version, _ := stored.(int64)
	txn := transaction{checks: []keyRead{{checked, u.seen[checked]}}, fate: unknown}
	ops := []controller.Op{expect(historyKey(checked), version)}
	for _, key := range u.random.Perm(historyKeys)[:1+u.random.IntN(2)] {
		op, value := put(historyKey(key), fmt.Sprint(id)), id
		if u.random.IntN(6) == 0 {
			op, value = controller.Op{Kind: controller.OpDelete, Key: op.Key}, 0
		}
		ops, txn.writes = append(ops, op), append(txn.writes, keyRead{key, value})
	}
	version, err := u.session.Txn(ctx, ops...)
	if err == nil {
		txn.fate, txn.version = applied, version
		u.noteVersion(id, version)
	} else if errors.Is(err, controller.ErrConflict) {
		txn.fate = conflicted
	}
	u.add(began, txn)
	return err
}
