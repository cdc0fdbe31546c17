package scenarios_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replogtest"
)

// witness writes rising numbers to a partition and reads it, and remembers all that it was told.
type witness struct {
	mu           sync.Mutex
	acknowledged map[string]int64
	refused      []string
	read         []string
	readErr      error
}

func (w *witness) write(ctx context.Context, p *replog.Producer) {
	for i := 0; ctx.Err() == nil; i++ {
		value := strconv.Itoa(i)
		_ = p.SendAsync(ctx, message("t", value), func(at replog.Position, err error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			if err == nil {
				w.acknowledged[value] = at.Offset
			} else if !errors.Is(err, replog.ErrOutcomeUnknown) {
				w.refused = append(w.refused, value)
			}
		})
		time.Sleep(97 * time.Millisecond)
	}
}

func (w *witness) follow(ctx context.Context, consumer *replog.Consumer) {
	for record, err := range consumer.Records(ctx) {
		if err == nil {
			w.read = append(w.read, string(record.Value))
		} else if ctx.Err() == nil {
			w.readErr = err
		}
	}
}

func (w *witness) check(t *testing.T, final []string) {
	require.NotEmpty(t, w.acknowledged)
	for value, offset := range w.acknowledged {
		require.Less(t, offset, int64(len(final)))
		require.Equal(t, value, final[offset])
	}
	for _, value := range w.refused {
		require.NotContains(t, final, value)
	}
	previous := -1
	for _, value := range final {
		n, _ := strconv.Atoi(value)
		require.Greater(t, n, previous, "a record is repeated or out of order")
		previous = n
	}
	require.NoError(t, w.readErr)
	require.True(t, len(w.read) <= len(final) && slices.Equal(w.read, final[:len(w.read)]), "the reader saw %v, the log has %v", w.read, final)
}

// strike causes one random fault or ends one. It keeps down up to date.
func strike(c *replogtest.Cluster, random *rand.Rand, down map[replog.NodeID]bool) {
	id, other := replog.NodeID(1+random.IntN(3)), replog.NodeID(1+random.IntN(3))
	switch kind := random.IntN(9); {
	case down[id]:
		c.Heal()
		slowSyncs(c, id)
		c.Restart(id)
		delete(down, id)
	case kind < 3:
		[]func(replog.NodeID){c.Stop, c.Kill, c.PowerOff}[kind](id)
		down[id] = true
	case kind == 3:
		c.Isolate(id)
	case kind < 6 && id != other:
		c.Cut(id, other)
	case kind == 6:
		c.DropReplies(c.Client())
	default:
		c.Heal()
	}
}

// slowSyncs leaves time for a fault to fall between a write and its sync.
func slowSyncs(c *replogtest.Cluster, id replog.NodeID) {
	c.Storage(id).Intercept(func(op log.Op, _ string) error {
		if op == log.OpSync {
			time.Sleep(time.Duration(id) * 11 * time.Millisecond)
		}
		return nil
	})
}

func TestRandomFaultsNeverLoseRepeatReorderOrRetractARecord(t *testing.T) {
	cfg := replogtest.Config{Configure: func(cfg *replog.Config) {
		cfg.ReplicaLagTime, cfg.Logger = time.Second, slog.New(slog.DiscardHandler)
	}}
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onBothStores(t, cfg, func(t *testing.T, c *replogtest.Cluster) { runRandomFaults(t, c, seed) })
		})
	}
}

func runRandomFaults(t *testing.T, c *replogtest.Cluster, seed uint64) {
	nodes := createTopic(t, c, "t", replog.TopicConfig{SegmentBytes: 1024})
	for _, id := range nodes {
		slowSyncs(c, id)
	}
	w := &witness{acknowledged: map[string]int64{}}
	p := newProducer(t, c.Client(), replog.ProducerConfig{DeliveryTimeout: 5 * time.Second})
	consumer, err := c.NewClient().NewConsumer(replog.ConsumerConfig{Topics: []string{"t"}})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var clients sync.WaitGroup
	clients.Go(func() { w.write(ctx, p) })
	clients.Go(func() { w.follow(ctx, consumer) })

	random, down := rand.New(rand.NewPCG(seed, 0)), map[replog.NodeID]bool{}
	for range 20 {
		time.Sleep(time.Duration(random.IntN(3000)) * time.Millisecond)
		strike(c, random, down)
	}
	stop()
	clients.Wait()
	c.Heal()
	for id := range down {
		c.Restart(id)
	}
	require.NoError(t, p.Flush(t.Context()))
	for _, id := range nodes {
		c.Storage(id).Intercept(nil)
	}
	time.Sleep(15 * time.Second) // for the connections that went silent to time out
	c.WaitISR("t", 0, nodes...)

	final := readAll(t, c.Client(), "t")
	w.check(t, final)
	requireServedBy(t, c, "t", nodes[seed%3], final)
}
