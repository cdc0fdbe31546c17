package scenarios_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
)

func TestNothingIsSkippedWhileMembersAndNodesDie(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onCluster(t, replogtest.Config{Quorum: seed%3 == 0}, func(t *testing.T, c *replogtest.Cluster) {
				ch := groupChurn{crew: newCrew(t, c, 4), random: rand.New(rand.NewPCG(seed, 0)), eager: seed%2 == 1}
				for range 30 {
					ch.write(20, 0, 1, 2, 3)
					ch.step()
					time.Sleep(time.Duration(ch.random.IntN(800)) * time.Millisecond)
					ch.requireOnlyProcessedIsCommitted()
				}
				c.Heal()
				ch.hire()
				ch.awaitAllRead()
				eventually(t, "every record to be committed", func() bool {
					return maps.Equal(ch.committed(), map[int32]int64{0: 600, 1: 600, 2: 600, 3: 600})
				})
			})
		})
	}
}

type groupChurn struct {
	*crew
	random *rand.Rand
	eager  bool
	staff  []churnMember
	down   replog.NodeID
}

type churnMember struct {
	*hand
	halt context.CancelFunc // stops its processing in the middle of whatever it has in hand
}

func (ch *groupChurn) step() {
	switch roll := ch.random.IntN(8); {
	case roll < 3 || len(ch.staff) == 0:
		ch.hire()
	case roll < 5:
		m := ch.staff[0]
		if ch.staff = ch.staff[1:]; roll == 3 { // dies, though a last commit may yet arrive at Heal
			ch.IsolateClient(m.client)
		}
		m.halt()
		_ = m.Close()
	case roll == 5:
		ch.DropReplies(ch.staff[ch.random.IntN(len(ch.staff))].client)
		time.Sleep(time.Duration(ch.random.IntN(4000)) * time.Millisecond)
		ch.Heal()
	case ch.down != 0:
		ch.Restart(ch.down)
		ch.down = 0
	default:
		ch.down = ch.Coordinator("g")
		ch.PowerOff(ch.down)
	}
}

func (ch *groupChurn) hire() {
	cfg := replog.ConsumerConfig{SessionTimeout: 2 * time.Second, AutoCommitInterval: 100 * time.Millisecond, RevokeTimeout: 200 * time.Millisecond, MaxPollRecords: 16}
	if ch.eager {
		cfg.Assignors = []replog.Assignor{replog.RangeAssignor()}
	}
	h := ch.join(cfg)
	ctx, halt := context.WithCancel(ch.t.Context())
	ch.staff = append(ch.staff, churnMember{h, halt})
	process := func(ctx context.Context, r replog.Record) error {
		if pauseFor(ctx, 20*time.Millisecond) {
			h.count(r)
			return nil
		}
		return ctx.Err()
	}
	style := ch.random.IntN(3)
	go func() {
		if style == 0 {
			_ = h.Run(ctx, process)
			return
		}
		for {
			records, err := h.Poll(ctx)
			for i := 0; i < len(records) && err == nil; i++ {
				err = process(ctx, records[i])
			}
			if err != nil {
				assert.True(ch.t, ctx.Err() != nil, "%v", err)
				return
			}
			if style == 1 {
				h.CommitAsync(nil, nil)
			}
		}
	}()
}

func (ch *groupChurn) requireOnlyProcessedIsCommitted() {
	committed := ch.committed()
	ch.mu.Lock()
	defer ch.mu.Unlock()
	for p, next := range committed {
		for offset := range next {
			place := placeOf(replog.Position{Partition: p, Offset: offset})
			require.Positive(ch.t, ch.counts[place], "%s is below the committed offset %d", place, next)
		}
	}
}
