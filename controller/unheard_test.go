package controller

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/replica"
)

func TestControllerAbstainsOnlyIfItHasGivenWay(t *testing.T) {
	for _, outcome := range []error{nil, ErrConflict} {
		s, session, abstained := newPartitionStory(t, replica.TopicConfig{}), newScriptedSession(), false
		s.beginShutdown(nodeA) // B takes over.
		l, _ := session.elect(t, 1)
		session.around = func(func() error) error { return outcome }
		c := &controller{
			office: officeRecord{Node: nodeC}, logger: slog.New(slog.DiscardHandler), bulletin: newBulletin(s.image),
			ledger: l, image: s.image, roster: roster{nodes: s.registered}, abstain: func() { abstained = true },
			silences: map[replica.Member]silence{s.member(nodeA): {total: time.Hour}, s.member(nodeB): {total: time.Hour}},
		}
		require.NoError(t, c.rollCall(t.Context()))
		require.Equal(t, outcome == nil, abstained)
	}
}

func TestNodeSitsOutOnlyTheVacancyThatItMade(t *testing.T) {
	a, vacant := &Agent{id: nodeA}, roster{}
	heldBy := func(id replica.NodeID) roster { return roster{office: officeRecord{Node: id}, officeVersion: 1} }

	a.abstains.Store(true)
	require.False(t, a.sitsOut(heldBy(nodeA)))
	require.True(t, a.sitsOut(vacant))
	require.False(t, a.sitsOut(vacant))

	a.abstains.Store(true)
	require.False(t, a.sitsOut(heldBy(nodeB)))
	require.False(t, a.sitsOut(vacant))
}
