package produce

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

func TestSendAfterACancelledOneIsStored(t *testing.T) {
	for _, landed := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			c, want := newCluster(t, 1), []string{"b"}
			c.script(fail(never, nil), c.serve(0))
			if landed {
				c.script(c.serve(never), c.serve(0))
				want = []string{"a", "b"}
			}
			p := c.producer()
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Second, cancel)
			_, err := p.Send(ctx, message("a"))
			require.ErrorIs(t, err, replica.ErrOutcomeUnknown)
			require.ErrorIs(t, err, context.Canceled)
			require.EqualValues(t, len(want)-1, send(t, p, message("b")).Offset)
			require.Equal(t, want, c.keys(0))
		})
	}
}

func TestProducerThatTheLogHasForgottenCarriesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		p := c.producer()
		send(t, p, message("a"))
		time.Sleep(30 * 24 * time.Hour)
		require.NoError(t, c.logOf(0).Checkpoint())
		require.EqualValues(t, 1, send(t, p, message("b")).Offset)
		require.Len(t, c.seen(), 3, "the log refuses the second batch once")
		require.Equal(t, []string{"a", "b"}, c.keys(0))
	})
}

func TestKeyAndHeadersCanBeReusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		p := c.producer(func(cfg *Config) { cfg.Linger = time.Second })
		m := Message{Topic: topicName, Key: []byte("key"), Headers: []log.Header{{Key: "h", Value: []byte("value")}}}
		sendAsync(t, p, m)
		clear(m.Key)
		clear(m.Headers[0].Value)
		clear(m.Headers)
		require.NoError(t, p.Flush(t.Context()))
		require.Equal(t, []string{"key"}, c.keys(0))
		require.Equal(t, []log.Header{{Key: "h", Value: []byte("value")}}, c.records(0)[0].Headers)
	})
}
