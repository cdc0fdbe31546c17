package kafkaclients_test

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replogtest"
)

// trap holds a partition's followers at their next sync. They then have a batch that the leader
// cannot acknowledge, so its death makes the producer send again what the new leader already has.
type trap struct {
	mu       sync.Mutex
	dir      string // empty unless it is set
	leader   replog.NodeID
	caught   map[replog.NodeID]bool
	released chan struct{}
}

func (p *trap) beforeDiskOp(id replog.NodeID, op log.Op, name string) {
	p.mu.Lock()
	hold := p.dir != "" && id != p.leader && op == log.OpSync && strings.Contains(name, p.dir) && strings.HasSuffix(name, ".log")
	if hold {
		p.caught[id] = true
	}
	p.mu.Unlock()
	if hold {
		<-p.released
	}
}

func (p *trap) set(dir string, leader replog.NodeID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dir, p.leader = dir, leader
}

func (p *trap) hasBothFollowers() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.caught) == 2
}

// produceThroughKill kills the leader of partition 0 while it has a batch in flight.
func (f *fixture) produceThroughKill(p *trap, leader replog.NodeID) []record {
	info, err := f.native.DescribeTopic(f.ctx, topic)
	require.NoError(f.t, err)
	release := sync.OnceFunc(func() { close(p.released) })
	defer release()
	p.set(info.ID.String()+"-0", leader)
	records, produced := f.newRecords(), make(chan error, 1)
	go func() { produced <- f.client.produce(f.ctx, f.settings, records) }()
	f.await("a batch to reach the followers", p.hasBothFollowers)
	f.Kill(leader)
	release()
	require.NoError(f.t, <-produced)
	return records
}

func TestProducesConsumesCommitsAndResumesAcrossAKilledLeaderAndCoordinator(t *testing.T) {
	eachClient(t, func(t *testing.T, c client) {
		p := &trap{caught: map[replog.NodeID]bool{}, released: make(chan struct{})}
		f := newFixture(t, c, replogtest.Config{BeforeDiskOp: p.beforeDiskOp})
		victim := f.Coordinator(group)
		second, third := victim%3+1, (victim+1)%3+1
		replicas := [][]replog.NodeID{{victim, second, third}, {second, third, victim}, {third, victim, second}}
		require.NoError(t, f.native.CreateTopicOn(f.ctx, topic, replog.TopicConfig{}, replicas))
		f.awaitMetadata()

		first, m := f.produce(), f.join(c)
		f.expect(first, m)
		m.stop()

		resumed, m := f.produce(), f.join(c)
		f.expect(resumed, m)
		troubled := f.produceThroughKill(p, victim)
		f.take(troubled, m)
		f.awaitCommits()
		m.stop()
		assert.NotEqual(t, victim, f.Leader(topic, 0))
		assert.NotEqual(t, victim, f.Coordinator(group))

		f.Restart(victim)
		last := f.produce()
		f.expect(last, f.join(c))

		want, stored := keys(slices.Concat(first, resumed, troubled, last)), keys(f.allStored())
		if !c.idempotent {
			assert.Greater(t, len(stored), len(want), "the kill should have made the producer repeat a batch")
			assert.Equal(t, want, slices.Compact(stored))
			return
		}
		assert.Equal(t, want, stored)
		for _, records := range f.stored() {
			assert.True(t, slices.IsSortedFunc(records, func(a, b record) int { return strings.Compare(a.Key, b.Key) }), "a partition is out of order")
		}
	})
}
