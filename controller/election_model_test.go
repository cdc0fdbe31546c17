package controller

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/replica"
)

// model is a partition whose replicas hold a number of records, under random faults.
type model struct {
	*story
	random    *rand.Rand
	held      map[replica.NodeID]int64
	committed int64
	leaders   map[int32]replica.Member
}

func (m *model) isUp(id replica.NodeID) bool { return m.member(id).NodeEpoch != 0 }

func (m *model) act() {
	state, minISR := m.state(), m.topic().Config.MinInSyncReplicas
	id := state.Replicas[m.random.IntN(len(state.Replicas))]
	switch action := m.random.IntN(12); {
	case action < 2:
		m.die(id)
	case action < 4:
		m.start(id, replica.Report{})
	case action == 4 && m.random.IntN(4) == 0:
		m.held[id] = 0
		m.wipe(id)
		m.start(id, replica.Report{})
	case action == 5: // What a synced log loses in recovery was never acknowledged.
		m.start(id, m.condition(replica.LostTail))
	case action == 6:
		require.NoError(m.t, m.change(AlterTopic, replica.TopicConfig{MinInSyncReplicas: 1 + m.random.IntN(len(state.Replicas))}))
	case !m.isUp(id):
	case state.Leader == replica.NoNode:
		m.tellEnd(id, 1, m.held[id])
	case action == 7:
		m.propose(filter(state.ISR, func(n replica.NodeID) bool { return n != id })...)
	case action < 10:
		m.held[id] = m.held[state.Leader]
		m.propose(append(slices.Clone(state.ISR), id)...)
	case len(state.ISR) >= minISR:
		m.committed++
		for _, n := range state.ISR {
			m.held[n] = m.committed
		}
	}
}

func (m *model) check(before replica.PartitionState) {
	s := m.state()
	for _, id := range slices.Concat(s.ISR, s.Eligible, s.Doubtful) {
		require.Equal(m.t, m.committed, m.held[id], "node %d may lead without every committed record: %+v", id, s)
	}
	require.True(m.t, s.Epoch > before.Epoch || sameState(s, before), "%+v changed to %+v in one epoch", before, s)
	require.GreaterOrEqual(m.t, s.LeaderEpoch, before.LeaderEpoch)
	if s.Leader == replica.NoNode {
		require.Empty(m.t, s.ISR)
		require.False(m.t, slices.ContainsFunc(s.Eligible, m.isUp), "an eligible replica is left waiting: %+v", s)
		return
	}
	require.Contains(m.t, s.ISR, s.Leader)
	require.Equal(m.t, s.ISR, filter(s.ISR, m.isUp))
	if first, ok := m.leaders[s.LeaderEpoch]; ok {
		require.Equal(m.t, first, m.member(s.Leader), "two processes led in epoch %d", s.LeaderEpoch)
	}
	m.leaders[s.LeaderEpoch] = m.member(s.Leader)
}

func TestRandomFaultsNeverElectAReplicaThatLacksCommittedRecords(t *testing.T) {
	var committed int64
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{
				story: newStory(t, 4), random: rand.New(rand.NewPCG(seed, 0)),
				held: map[replica.NodeID]int64{}, leaders: map[int32]replica.Member{},
			}
			m.create("orders", replica.TopicConfig{ReplicationFactor: 1 + int(seed%4)})
			for range 150 {
				before := m.state()
				m.act()
				m.check(before)
			}
			committed += m.committed
		})
	}
	require.Greater(t, committed, int64(300), "the faults left too little to lose")
}
