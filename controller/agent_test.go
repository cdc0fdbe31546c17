package controller_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/controller/memstore"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
	"github.com/replog/replog/transport"
)

// startAgent runs node id, with a listener unless network is nil.
func startAgent(t *testing.T, id replica.NodeID, store controller.Store, network *transport.Network) *controller.Agent {
	t.Helper()
	replicas, err := replica.Open(t.Context(), replica.Config{
		ID: id, Dirs: []string{"data"}, Storage: log.NewMemStorage(), Transport: transport.NewNetwork().Host("no peers"),
	})
	require.NoError(t, err)
	cfg := controller.Config{Store: store, Replicas: replicas, Transport: transport.NewNetwork().Host("alone")}
	if network != nil {
		cfg.Addr, cfg.Transport = fmt.Sprintf("node%d:1", id), network.Host(fmt.Sprint("node", id))
		cfg.Listener, err = cfg.Transport.Listen(cfg.Addr)
		require.NoError(t, err)
	}
	agent, err := controller.Start(cfg)
	require.NoError(t, err)
	t.Cleanup(func() {
		agent.Shutdown(t.Context())
		require.NoError(t, replicas.Close())
	})
	return agent
}

func newStore(t *testing.T) *memstore.Store {
	store := memstore.New()
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func creation(name string) controller.TopicChange {
	return controller.TopicChange{Kind: controller.CreateTopic, Name: name, ID: replica.NewTopicID(), Config: replica.TopicConfig{ReplicationFactor: 1}}
}

// faultyStore calls afterTxn when a transaction has been applied, and fails it with the result.
type faultyStore struct {
	controller.Store
	afterTxn atomic.Pointer[func() error]
}

type faultySession struct {
	controller.Session
	store *faultyStore
}

func (s *faultyStore) NewSession(ctx context.Context, timeout time.Duration) (controller.Session, error) {
	session, err := s.Store.NewSession(ctx, timeout)
	return faultySession{session, s}, err
}

func (s faultySession) Txn(ctx context.Context, ops ...controller.Op) (int64, error) {
	version, err := s.Session.Txn(ctx, ops...)
	if once := s.store.afterTxn.Swap(nil); once != nil {
		err = errors.Join(err, (*once)())
	}
	return version, err
}

func TestChangeThatOutlivesItsControllerIsReportedUnknownAndSettledByARepeat(t *testing.T) {
	for _, caller := range []int{0, 1} {
		synctest.Test(t, func(t *testing.T) {
			store, network := newStore(t), transport.NewNetwork()
			link := store.Link()
			faulty := &faultyStore{Store: link}
			agents := []*controller.Agent{startAgent(t, 1, faulty, network)}
			require.NoError(t, agents[0].Ready(t.Context()))
			agents = append(agents, startAgent(t, 2, store, network))
			require.NoError(t, agents[1].Ready(t.Context()))

			faulty.afterTxn.Store(new(func() error {
				link.Expire()
				return controller.ErrSessionEnded
			}))
			change := creation("orders")
			err := agents[caller].ChangeTopic(t.Context(), change)
			require.ErrorIs(t, err, replica.ErrOutcomeUnknown)
			require.ErrorIs(t, err, errcode.ErrUnavailable)

			time.Sleep(time.Second)
			require.NoError(t, agents[caller].ChangeTopic(t.Context(), change))
			require.ErrorIs(t, agents[caller].ChangeTopic(t.Context(), creation("orders")), replica.ErrTopicExists)
		})
	}
}

func TestNodesFollowAControllerThatHadToReloadTheMetadata(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faultyStore{Store: newStore(t)}
		agent := startAgent(t, 1, store, nil)
		require.NoError(t, agent.Ready(t.Context()))
		synctest.Wait()
		store.afterTxn.Store(new(func() error { return replica.ErrInvalidConfig }))
		require.ErrorIs(t, agent.ChangeTopic(t.Context(), creation("orders")), replica.ErrOutcomeUnknown)

		time.Sleep(time.Second)
		image, _ := agent.Image()
		require.NotNil(t, image.Topic("orders"))
	})
}

func TestNodeWithNoAddressCannotShareACluster(t *testing.T) {
	for listening := range 3 { // the first node, the second, or neither
		synctest.Test(t, func(t *testing.T) {
			store := newStore(t)
			networks := map[int]*transport.Network{listening: transport.NewNetwork()}
			first := startAgent(t, 1, store, networks[0])
			require.NoError(t, first.Ready(t.Context()))
			err := startAgent(t, 2, store, networks[1]).Ready(t.Context())
			require.ErrorIs(t, err, replica.ErrInvalidConfig)
			require.ErrorContains(t, err, "has no address")
			require.NoError(t, first.ChangeTopic(t.Context(), creation("orders")))
		})
	}
}

func TestAgentWithoutItsStoreSaysSoAndChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := newStore(t).Link()
		link.Cut()
		agent := startAgent(t, 1, link, nil)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.True(t, errcode.Retriable(agent.ChangeTopic(ctx, creation("orders"))))
		err := agent.Ready(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "node 1 is waiting for the metadata store")
		require.False(t, agent.Confirmed())

		link.Heal()
		require.NoError(t, agent.Ready(t.Context()))
		require.True(t, agent.Confirmed())
	})
}

func TestAgentNeedsAStoreAndReplicas(t *testing.T) {
	_, err := controller.Start(controller.Config{})
	require.ErrorIs(t, err, replica.ErrInvalidConfig)
}
