package mirror_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/controller"
	"github.com/replog/replog/ext/mirror"
)

// promotions returns the two ways to make b's copy of a's "orders" writable.
func promotions() map[string]func(ctx context.Context, a, b site) (mirror.Promotion, error) {
	return map[string]func(ctx context.Context, a, b site) (mirror.Promotion, error){
		"Promote": func(ctx context.Context, _, b site) (mirror.Promotion, error) {
			return mirror.Promote(ctx, b.Client(), "orders")
		},
		"Switch": func(ctx context.Context, a, b site) (mirror.Promotion, error) {
			return mirror.Switch(ctx, between(a, b), "orders")
		},
	}
}

// caughtUp leaves b with a whole copy of a's one record, and no mirror.
func caughtUp(t *testing.T) (a, b site) {
	a, b = newSite(t, 1), newSite(t, 1)
	a.create("orders", replog.TopicConfig{})
	a.send(orders, "x")
	m := link(a, b)
	time.Sleep(settle)
	require.NoError(t, m.Close())
	return a, b
}

func (s site) freeze(topic string) {
	s.t.Helper()
	info := s.describe(topic)
	info.Mirroring.Epoch, info.Mirroring.Frozen = info.Mirroring.Epoch+1, true
	freeze := controller.TopicChange{Kind: controller.SetMirroring, Name: topic, ID: info.ID, Mirroring: &info.Mirroring}
	require.NoError(s.t, s.Client().Raw().ChangeTopic(s.t.Context(), freeze))
}

// A try whose outcome was unknown may take effect at any step of the next. The delays put it at each in turn.
func TestRepeatedPromotionDescribesTheOneThatTakesEffectMeanwhile(t *testing.T) {
	const latency = 10 * time.Millisecond
	want := mirror.Promotion{Ends: []int64{1}}
	for name, call := range promotions() {
		for written := range 2 {
			t.Run(fmt.Sprintf("%s, with %d written at once", name, written), func(t *testing.T) {
				t.Parallel()
				for earlierAt := latency / 2; earlierAt < 26*latency; earlierAt += 2 * latency {
					synctest.Test(t, func(t *testing.T) {
						a, b := caughtUp(t)
						a.freeze("orders")
						b.freeze("orders")
						a.Delay(1, latency)
						b.Delay(1, latency)

						var calling sync.WaitGroup
						defer calling.Wait()
						calling.Go(func() {
							time.Sleep(4 * latency)
							p, err := call(t.Context(), a, b)
							assert.NoError(t, err, earlierAt)
							assert.Equal(t, want, p, earlierAt)
						})
						time.Sleep(earlierAt)
						_, err := mirror.Promote(t.Context(), b.Client(), "orders")
						require.NoError(t, err, earlierAt)
						b.send(orders, values("own", written)...)
						calling.Wait()

						promoted := b.describe("orders").Mirroring
						assert.Equal(t, a.describe("orders").ID, promoted.PromotedFrom, earlierAt)
						assert.Equal(t, want.Ends, promoted.PromotedAt, earlierAt)
						_, err = mirror.Failback(t.Context(), between(b, a), "orders")
						assert.NoError(t, err, earlierAt)
					})
				}
			})
		}
	}
}

func TestSwitchThatAPromotionOvertakesSaysWhatIsMissing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a, b := caughtUp(t)
		a.send(orders, "uncopied")
		var calling sync.WaitGroup
		defer calling.Wait()
		calling.Go(func() {
			p, err := mirror.Switch(t.Context(), between(a, b), "orders")
			assert.NoError(t, err)
			assert.Equal(t, []mirror.Range{{From: 1, To: 2}}, p.Missing)
		})
		time.Sleep(settle + time.Millisecond) // between two of the switch's looks at the copy
		_, err := mirror.Promote(t.Context(), b.Client(), "orders")
		require.NoError(t, err)
		b.send(orders, "own")
	})
}
