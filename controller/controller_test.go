package controller

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/replica"
)

// reign is a controller on node A, which has just restarted. B's and C's registrations are from
// before, and nothing shows whether those nodes live.
type reign struct {
	*story
	session    *scriptedSession
	controller *controller
}

func newReign(t *testing.T) *reign {
	r := &reign{story: newStory(t, 0), session: newScriptedSession()}
	for _, id := range (ids{nodeA, nodeB, nodeC}) {
		r.register(id)
		r.report(id, replica.Report{})
	}
	r.create("orders", replica.TopicConfig{})
	l, _ := r.session.elect(t, 1)
	require.NoError(t, l.store(t.Context(), r.image.whole()))

	r.register(nodeA)
	l, image := r.session.elect(t, 2)
	image.Version, image.ControllerEpoch = l.version, 2
	r.controller = &controller{
		office: officeRecord{Node: nodeA, ControllerEpoch: 2}, logger: slog.New(slog.DiscardHandler), bulletin: newBulletin(image),
		jobs: make(chan job), reportJobs: make(chan job), rosterChanged: make(chan struct{}, 1), ended: make(chan struct{}),
		ledger: l, image: image, reports: map[replica.NodeID]*nodeReport{}, blackout: true,
		expected: func() []replica.NodeID { return nil },
	}
	require.NoError(t, r.controller.checkRoster(t.Context()))
	go func() { _ = r.controller.run(t.Context()) }()
	return r
}

func (r *reign) register(id replica.NodeID) {
	reg := registration{Node: replica.Node{ID: id}, SessionTimeout: time.Second}
	reg.Node.Epoch = setKey(r.session, registrationKey(id), reg)
	r.registered[id] = reg
}

func (r *reign) expire(id replica.NodeID) {
	synctest.Wait()
	delete(r.session.keys, registrationKey(id))
	r.controller.rosterChanged <- struct{}{}
	synctest.Wait()
}

func (r *reign) sync(id replica.NodeID, sequence int64) error {
	_, err := r.controller.sync(r.t.Context(), &syncRequest{From: r.member(id), ControllerEpoch: 2, Sequence: sequence})
	r.image = r.controller.bulletin.latest()
	return err
}

func TestNodesThatDiedTogetherStayEligibleWhicheverSessionExpiresFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReign(t)
		r.expire(nodeB)
		require.ErrorIs(t, r.sync(nodeA, 1), errBlackout)
		r.expire(nodeC)
		require.NoError(t, r.sync(nodeA, 2))
		r.expect("leader 1 isr [1] eligible [2 3] doubtful []")
	})
}

func TestSurvivorThatCannotReachTheControllerDoesNotHoldItUpForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReign(t)
		time.Sleep(2 * time.Second)
		require.ErrorIs(t, r.sync(nodeA, 1), errBlackout)
		time.Sleep(2 * time.Second)
		require.NoError(t, r.sync(nodeA, 2))
		r.expect("leader 2 isr [2 3] eligible [] doubtful []")
	})
}

func TestSurvivorsReportBuriesTheDeadBeforeAnyOfThemIsBornAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReign(t)
		// The survivor gives up on its call, as it does whenever it has more to report.
		ctx, cancel := context.WithCancel(t.Context())
		require.Error(t, r.controller.submit(ctx, r.member(nodeB), func(context.Context, *draft) error {
			cancel()
			return ctx.Err()
		}))
		require.NoError(t, r.sync(nodeA, 1))
		r.expect("leader 2 isr [2 3] eligible [] doubtful []")
	})
}

func TestReportThatWasHeldUpIsIgnored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReign(t)
		require.NoError(t, r.sync(nodeB, 5))
		require.ErrorContains(t, r.sync(nodeB, 4), "has reported since")
		r.expire(nodeB)
		require.ErrorIs(t, r.sync(nodeB, 6), errUnregistered)
		_, err := r.controller.sync(t.Context(), &syncRequest{From: r.member(nodeC), ControllerEpoch: 1})
		require.ErrorIs(t, err, errOutOfOffice)
	})
}

func TestDeposedControllerAnswersNoQuestionFromItsOwnImage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReign(t)
		require.NoError(t, r.sync(nodeB, 1))
		setKey(r.session, fenceKey, fenceRecord{ControllerEpoch: 3})
		_, err := r.controller.version(t.Context(), &versionRequest{})
		require.ErrorContains(t, err, "another controller")
		_, err = r.controller.changeTopic(t.Context(), &TopicChange{Kind: CreateTopic, Name: "orders", ID: replica.NewTopicID()})
		require.ErrorContains(t, err, "another controller")
	})
}

func TestNodeIgnoresTheAnswerOfAnEarlierController(t *testing.T) {
	image := newImage("cluster")
	image.Version, image.ControllerEpoch = 10, 2
	m := &membership{agent: &Agent{}} // with no replicas, so that using the answer would panic
	require.ErrorIs(t, m.apply(&line{}, image, &syncReply{ControllerEpoch: 1, Version: 11, Whole: true}, replica.Report{}), errDeposed)
}

func TestNodeGetsDeltasUnlessItIsTooFarBehind(t *testing.T) {
	s := newStory(t, 1)
	b, first := newBulletin(s.image), s.image.Version
	post := func(size int) {
		c := s.step(func(d *draft) { d.Forgotten = make([]replica.TopicID, size) })
		b.post(s.image, c)
	}
	post(1)
	post(1)
	reply := b.collect(t.Context(), first, 0)
	require.False(t, reply.Whole)
	require.Len(t, reply.Changes, 2)
	post(maxHistoryRecords)
	require.True(t, b.collect(t.Context(), first, 0).Whole)
}

func TestSlowNodeIsWaitedForOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStory(t, 2)
		b, began := newBulletin(s.image), time.Now()
		for range 3 {
			c := s.step(func(d *draft) { d.setNode(d.nodes[nodeA]) })
			b.post(s.image, c)
			b.acknowledge(nodeA, s.image.Version)
			b.awaitNodes(t.Context())
		}
		require.Equal(t, slowNodeTime, time.Since(began))
	})
}
