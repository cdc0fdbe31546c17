package scenarios_test

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/memberdata"
	"github.com/replog/replog/replogtest"
)

func TestHealthyRebalancesRepeatNothing(t *testing.T) {
	for _, assignor := range []replog.Assignor{replog.StickyAssignor(), replog.RangeAssignor(), replog.RoundRobinAssignor()} {
		t.Run(assignor.Name(), func(t *testing.T) {
			withCrew(t, 6, func(t *testing.T, g *crew) {
				cfg := replog.ConsumerConfig{Assignors: []replog.Assignor{assignor}}
				g.write(300, 0, 1, 2, 3, 4, 5)
				var members []*hand
				for _, sizes := range [][]int{{6}, {3, 3}, {2, 2, 2}} {
					members = append(members, g.join(cfg).work(7*time.Millisecond))
					g.settle(members, sizes...)
					time.Sleep(time.Second)
				}
				g.requireEachReadOnce()
				require.NoError(t, members[0].Close())
				g.write(5, 0, 1, 2, 3, 4, 5)
				g.settle(members[1:], 3, 3)
				g.requireEachReadOnce()
				require.Equal(t, !assignor.Cooperative(), members[0].told()[1] == "revoked [t-0 t-1 t-2 t-3 t-4 t-5]", members[0].told())
			})
		})
	}
}

func TestMembersThatNobodyPollsRebalanceAtOnceAndTheSurplusIdles(t *testing.T) {
	withCrew(t, 2, func(t *testing.T, g *crew) {
		g.Coordinator("g")
		began := time.Now()
		members := []*hand{g.join(replog.ConsumerConfig{}), g.join(replog.ConsumerConfig{}), g.join(replog.ConsumerConfig{})}
		g.settle(members, 0, 1, 1)
		busy := slices.IndexFunc(members, func(m *hand) bool { return len(m.Assignment()) > 0 })
		require.NoError(t, members[busy].Close())
		g.settle(slices.Delete(members, busy, busy+1), 1, 1)
		require.Less(t, time.Since(began), 100*time.Millisecond)
	})
}

func TestGroupsAreIndependent(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		g.write(3, 0)
		first := g.join(replog.ConsumerConfig{})
		first.take(3)
		require.NoError(t, first.Commit(t.Context()))
		g.join(replog.ConsumerConfig{Group: "other"}).take(3)
		require.Equal(t, []string{"assigned [t-0]"}, first.told())
	})
}

func TestUntouchedPartitionsFlowWhileADeadMemberHoldsUpTheRebalance(t *testing.T) {
	withCrew(t, 2, func(t *testing.T, g *crew) {
		alive, dead := g.join(replog.ConsumerConfig{SessionTimeout: time.Second}), g.join(replog.ConsumerConfig{})
		g.settle([]*hand{alive, dead}, 1, 1)
		told, kept := alive.told(), alive.Assignment()[0].Partition
		g.IsolateClient(dead.client)
		late := g.join(replog.ConsumerConfig{})
		time.Sleep(3 * time.Second)
		g.write(2, kept)
		alive.take(2)
		require.NoError(t, alive.Commit(t.Context()))
		require.Equal(t, replog.GroupState("PreparingRebalance"), g.describe().State)
		g.settle([]*hand{alive, late}, 1, 1)
		require.Equal(t, told, alive.told())
	})
}

func TestMembersKeepTheirPlaceWhenTheCoordinatorGoes(t *testing.T) {
	for name, fault := range map[string]func(*replogtest.Cluster, replog.NodeID){
		"killed": (*replogtest.Cluster).Kill, "stopped": (*replogtest.Cluster).Stop, "isolated": (*replogtest.Cluster).Isolate,
	} {
		t.Run(name, func(t *testing.T) {
			withCrew(t, 2, func(t *testing.T, g *crew) {
				members := []*hand{g.join(replog.ConsumerConfig{}).work(0), g.join(replog.ConsumerConfig{}).work(0)}
				g.settle(members, 1, 1)
				g.write(3, 0, 1)
				generation, told := g.describe().Generation, members[0].told()
				fault(g.Cluster, g.Coordinator("g"))
				time.Sleep(30 * time.Second)
				g.write(3, 0, 1)
				g.requireEachReadOnce()
				eventually(t, "the commits", func() bool { return maps.Equal(g.committed(), map[int32]int64{0: 6, 1: 6}) })
				require.Equal(t, generation, g.describe().Generation)
				require.Equal(t, told, members[0].told())
			})
		})
	}
}

func TestMemberOutOfTouchLosesItsPartitionsBeforeAnotherGetsThem(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		g.write(5, 0)
		cut := g.join(replog.ConsumerConfig{MaxPollRecords: 1})
		cut.take(2)
		g.IsolateClient(cut.client)
		next := g.join(replog.ConsumerConfig{OnAssigned: func(context.Context, []replog.TopicPartition) {
			assert.Empty(t, cut.Assignment())
		}})
		time.Sleep(11 * time.Second)
		require.Equal(t, []string{"assigned [t-0]", "lost [t-0]"}, cut.told())
		require.ErrorIs(t, cut.Commit(t.Context()), replog.ErrNotOwner)
		require.ErrorIs(t, cut.pollError(), replog.ErrUnavailable, "and none of what it had prefetched")

		next.take(5)
		require.NoError(t, next.Commit(t.Context()))
		require.NoError(t, next.Close())
		g.Heal()
		g.write(1, 0)
		require.EqualValues(t, 5, cut.take(1)[0].Offset)
	})
}

func TestStaticMembersRestartWithoutARebalance(t *testing.T) {
	withCrew(t, 4, func(t *testing.T, g *crew) {
		ids := []string{"leader", "follower"}
		members := []*hand{g.join(replog.ConsumerConfig{InstanceID: ids[0]})}
		g.settle(members, 4)
		members = append(members, g.join(replog.ConsumerConfig{InstanceID: ids[1]}))
		g.settle(members, 2, 2)
		generation := g.describe().Generation
		for i, id := range ids {
			had := members[i].Assignment()
			require.NoError(t, members[i].Close())
			time.Sleep(3 * time.Second)
			members[i] = g.join(replog.ConsumerConfig{InstanceID: id})
			g.settle(members, 2, 2)
			require.Equal(t, had, members[i].Assignment())
		}
		time.Sleep(time.Minute)
		require.Equal(t, generation, g.describe().Generation)

		// The leader that came back watches the topics, and so does one that was away meanwhile.
		require.NoError(t, g.Client().GrowTopic(t.Context(), "t", 6))
		g.settle(members, 3, 3)
		require.NoError(t, members[0].Close())
		require.NoError(t, g.Client().GrowTopic(t.Context(), "t", 8))
		members[0] = g.join(replog.ConsumerConfig{InstanceID: ids[0]})
		g.settle(members, 4, 4)
	})
}

func TestStaticMemberThatRestartsHalfwayThroughAHandoverLeavesNothingUnread(t *testing.T) {
	withCrew(t, 2, func(t *testing.T, g *crew) {
		require.NoError(t, g.Client().CreateTopic(t.Context(), "u", replog.TopicConfig{}))
		g.settle([]*hand{g.join(replog.ConsumerConfig{Topics: []string{"u"}})}, 1) // leads
		g.write(1, 0, 1)
		static := g.join(replog.ConsumerConfig{InstanceID: "s"})
		g.settle([]*hand{static}, 2)
		static.take(2)
		other := g.join(replog.ConsumerConfig{})
		time.Sleep(time.Second)
		require.NoError(t, static.Close())
		g.settle([]*hand{other, g.join(replog.ConsumerConfig{InstanceID: "s"})}, 1, 1)
	})
}

func TestFencedInstanceAndInconsistentProtocolAreFinal(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		old := g.join(replog.ConsumerConfig{InstanceID: "i"})
		g.settle([]*hand{old}, 1)
		usurper := g.join(replog.ConsumerConfig{InstanceID: "i"})
		g.settle([]*hand{usurper}, 1)
		odd := g.join(replog.ConsumerConfig{Assignors: []replog.Assignor{replog.RangeAssignor()}})
		for range 2 {
			require.ErrorIs(t, old.pollError(), replog.ErrFencedInstance)
			require.ErrorIs(t, odd.pollError(), replog.ErrInconsistentProtocol)
		}
		require.ErrorIs(t, old.Commit(t.Context()), replog.ErrFencedInstance)
		require.NoError(t, old.Close())
		require.Equal(t, []string{"assigned [t-0]", "lost [t-0]"}, old.told())
		time.Sleep(time.Minute)
		require.Equal(t, []string{"assigned [t-0]"}, usurper.told())
	})
}

func TestAssignorsBadResultIsAnErrorAndAssignsNothing(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		h := g.join(replog.ConsumerConfig{Assignors: []replog.Assignor{scripted(func(members []replog.Subscriber) map[string][]replog.TopicPartition {
			return map[string][]replog.TopicPartition{members[0].MemberID: {ofT(0), ofT(0)}}
		})}})
		err := h.pollError()
		require.ErrorIs(t, err, replog.ErrInvalidConfig)
		require.ErrorContains(t, err, `assignor "scripted" gives out partition t-0 twice`)
		require.Empty(t, h.told())
		g.settle([]*hand{g.join(replog.ConsumerConfig{})}, 1)
	})
}

func TestMemberThatStopsPollingLeavesUntilItPollsAgain(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		h := g.join(replog.ConsumerConfig{MaxPollInterval: 30 * time.Second, MaxPollRecords: 1, AutoCommitInterval: time.Hour})
		require.ErrorIs(t, h.pollError(), context.DeadlineExceeded) // a minute in Poll is polling
		g.write(3, 0)
		h.take(2)
		time.Sleep(29 * time.Second)
		require.Equal(t, []string{"assigned [t-0]"}, h.told())
		time.Sleep(2 * time.Second)
		require.Equal(t, []string{"assigned [t-0]", "lost [t-0]"}, h.told())
		require.Empty(t, g.describe().Members)
		require.ErrorIs(t, h.Commit(t.Context()), replog.ErrNotOwner)
		require.EqualValues(t, 1, h.take(1)[0].Offset, "the unfinished record, and not the finished one")
	})
}

func TestSubscriptionFollowsTopicsAsTheyComeGrowAndGo(t *testing.T) {
	for name, cfg := range map[string]replog.ConsumerConfig{
		"by name":    {Topics: []string{"t", "two"}, Start: replog.Latest()},
		"by pattern": {TopicPattern: regexp.MustCompile("^t|offsets"), Start: replog.Latest()},
	} {
		t.Run(name, func(t *testing.T) {
			withCrew(t, 1, func(t *testing.T, g *crew) {
				h := g.join(cfg)
				g.settle([]*hand{h}, 1)
				createTopic(t, g.Cluster, "unwanted", replog.TopicConfig{})
				createTopic(t, g.Cluster, "two", replog.TopicConfig{})
				require.Equal(t, send(t, g.Client(), "two", "early"), valuesOf(h.take(1)))
				require.NoError(t, g.Client().GrowTopic(t.Context(), "t", 2))
				g.write(1, 1)
				require.Equal(t, "1/0", placeOf(h.take(1)[0].Position))
				require.NoError(t, g.Client().DeleteTopic(t.Context(), "two"))
				require.ErrorIs(t, h.pollError(), context.DeadlineExceeded)
				require.Equal(t, []string{"assigned [t-0]", "assigned [two-0]", "assigned [t-1]", "revoked [two-0]"}, h.told())
				require.Equal(t, map[int32]int64{0: 0, 1: 1}, g.committed())
			})
		})
	}
}

func TestRebalanceEndsWithoutALeaderThatNeverAssigns(t *testing.T) {
	for name, heartbeats := range map[string]bool{"it heartbeats": true, "it vanishes": false} {
		t.Run(name, func(t *testing.T) {
			withCrew(t, 1, func(t *testing.T, g *crew) {
				broker := g.Node(g.Coordinator("g")).Broker()
				synctest.Wait()
				req := coordinator.JoinRequest{
					Membership: coordinator.Membership{Group: "g"}, ProtocolType: memberdata.ProtocolType, SessionTimeout: 5 * time.Second,
					Protocols: []coordinator.Protocol{{Name: "cooperative-sticky", Metadata: memberdata.Subscription{Topics: []string{"t"}}.Encode()}},
				}
				joined, err := broker.JoinGroup(t.Context(), req)
				require.NoError(t, err)
				h := g.join(replog.ConsumerConfig{MaxPollInterval: 30 * time.Second}).work(0)
				time.Sleep(time.Second)
				req.MemberID = joined.MemberID
				joined, err = broker.JoinGroup(t.Context(), req)
				require.NoError(t, err)
				require.Len(t, joined.Members, 2)
				for req.Generation = joined.Generation; heartbeats && err == nil; {
					require.Empty(t, h.Assignment())
					err = broker.Heartbeat(within(t, time.Minute), coordinator.HeartbeatRequest{Membership: req.Membership, MaxWait: time.Second})
				}
				g.settle([]*hand{h}, 1)
			})
		})
	}
}

func TestCloseIsPromptInEveryState(t *testing.T) {
	stuck := func(ctx context.Context, _ []replog.TopicPartition) { <-ctx.Done() }
	for name, state := range map[string]struct {
		cfg   replog.ConsumerConfig
		enter func(*crew, *hand)
		limit time.Duration
	}{
		"in a long poll": {enter: func(*crew, *hand) {}},
		"in a rebalance": {enter: func(g *crew, h *hand) {
			dead := g.join(replog.ConsumerConfig{})
			g.settle([]*hand{h, dead}, 1, 1)
			g.IsolateClient(dead.client)
			g.join(replog.ConsumerConfig{})
		}},
		"in OnAssigned": {cfg: replog.ConsumerConfig{OnAssigned: stuck}, enter: func(*crew, *hand) {}},
		"in OnRevoked":  {cfg: replog.ConsumerConfig{OnRevoked: stuck}, enter: func(g *crew, _ *hand) { g.join(replog.ConsumerConfig{}) }, limit: 3 * time.Second},
		"cut off":       {enter: func(g *crew, h *hand) { g.IsolateClient(h.client) }, limit: 3 * time.Second},
		"cluster down":  {enter: func(g *crew, _ *hand) { g.Kill(1); g.Kill(2); g.Kill(3) }, limit: 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			withCrew(t, 2, func(t *testing.T, g *crew) {
				h := g.join(state.cfg).work(0)
				g.write(1, 0, 1)
				time.Sleep(time.Second)
				state.enter(g, h)
				time.Sleep(time.Second)
				began := time.Now()
				go func() { _ = h.Close() }()
				err := h.Close()
				require.LessOrEqual(t, time.Since(began), state.limit+10*time.Millisecond)
				require.Equal(t, name == "cut off" || name == "cluster down", err != nil, "%v", err)
				require.ErrorIs(t, h.Commit(t.Context()), replog.ErrClosed)
				require.Empty(t, h.Assignment())
			})
		})
	}
}

func TestCloseFromACallbackDoesNotHang(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		closed := make(chan error)
		h := g.join(replog.ConsumerConfig{OnAssigned: func(ctx context.Context, _ []replog.TopicPartition) { closed <- handOf(ctx).Close() }})
		require.ErrorContains(t, <-closed, "callbacks has not returned")
		require.NoError(t, h.Close())
		require.Empty(t, g.describe().Members)
	})
}

func TestMembersThatCloseTogetherAllCommit(t *testing.T) {
	withCrew(t, 8, func(t *testing.T, g *crew) {
		for round := range int64(5) {
			var members []*hand
			for range 4 {
				members = append(members, g.join(replog.ConsumerConfig{}).work(0))
			}
			g.settle(members, 2, 2, 2, 2)
			g.write(1, 0, 1, 2, 3, 4, 5, 6, 7)
			g.requireEachReadOnce()
			var closing sync.WaitGroup
			for _, m := range members {
				closing.Go(func() { assert.NoError(t, m.Close()) })
			}
			closing.Wait()
			require.Equal(t, slices.Repeat([]int64{round + 1}, 8), slices.Collect(maps.Values(g.committed())))
		}
	})
}
