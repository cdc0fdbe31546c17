package workload_test

import (
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/history"
	"github.com/replog/replog/internal/workload"
	"github.com/replog/replog/replogtest"
)

type run struct {
	*replogtest.Cluster
	*workload.Workload
	t        *testing.T
	nodes    []replog.NodeID
	timeline *history.Timeline
}

func start(t *testing.T, seed uint64) run {
	c := replogtest.NewCluster(t, replogtest.Config{Configure: func(cfg *replog.Config) { cfg.Logger = slog.New(slog.DiscardHandler) }})
	r := run{Cluster: c, t: t, nodes: []replog.NodeID{1, 2, 3}, timeline: history.NewTimeline()}
	brokers := []*replog.Broker{c.Node(1).Broker(), c.Node(2).Broker(), c.Node(3).Broker()}
	var err error
	r.Workload, err = workload.Start(t.Context(), workload.Config{
		Seed: seed, Nodes: r.nodes, NewClient: c.NewClient, Timeline: r.timeline, Brokers: func() []*replog.Broker { return brokers },
	})
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

// finish returns the history of a run that has settled.
func (r run) finish() *history.History {
	require.NoError(r.t, r.Settle(r.t.Context()), r.timeline)
	r.Close()
	for _, id := range r.nodes {
		require.NoError(r.t, r.ReadReplicas(id, r.Storage(id), []string{"data"}))
	}
	return r.History()
}

func rulesBroken(h *history.History) (rules []string) {
	for _, v := range history.Check(h) {
		rules = append(rules, v.Rule)
	}
	return rules
}

func TestARunRecordsEveryKindOfEvidenceAndBreaksNoRule(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := start(t, seed)
				time.Sleep(15 * time.Second)
				r.DropReplies(r.Clients()[1])
				time.Sleep(8 * time.Second)
				r.Heal()
				h := r.finish()
				require.Empty(t, history.Check(h), r.timeline)
				g := h.Groups["group0"]
				for what, n := range map[string]int{
					"sends": len(h.Sends), "reads": len(h.Readers["reader0"]), "processed": len(g.Processed), "audits": len(g.Audits),
					"stale commits": len(h.StaleCommits), "final logs": len(h.Final), "replicas": len(h.Replicas),
				} {
					require.Positive(t, n, what)
				}
			})
		})
	}
}

func TestRecordsDeletedBehindTheWorkloadsBackAreMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, 1)
		time.Sleep(10 * time.Second)
		require.NoError(t, r.Client().DeleteRecords(t.Context(), replog.TopicPartition{Topic: "plain"}, 1))
		require.Contains(t, rulesBroken(r.finish()), "deleted-unasked")
	})
}

func TestSettleNamesWhatDidNotHeal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, 1)
		time.Sleep(time.Second)
		r.Kill(2)
		require.ErrorContains(t, r.Settle(t.Context()), "accepted 2 nodes of 3")
		r.Close()
		require.Equal(t, []string{"not-healed"}, rulesBroken(r.History()))
	})
}
