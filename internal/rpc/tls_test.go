package rpc

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/testca"
	"github.com/replog/replog/transport"
)

func TestGivingUpOnAWriteOverTLSKeepsTheConnectionAndLeavesNothingBehind(t *testing.T) {
	// TLS takes all of the smaller frame before it finds the connection full.
	for _, size := range []int{100 << 10, overWindow} {
		synctest.Test(t, func(t *testing.T) {
			ca := testca.New(t, "ca")
			tr, err := transport.TLS(transport.TLSConfig{Certificate: ca.Node("server").Get, CAs: ca.Bundle, Transport: transport.NewNetwork().Host("server")})
			require.NoError(t, err)
			l, err := tr.Listen(serverAddr)
			require.NoError(t, err)
			s, c := NewServer(Options{}), NewClient(tr, serverAddr, Options{})
			defer func() { assert.NoError(t, errors.Join(c.Close(), s.Close())) }()
			release, payload, sent := make(chan struct{}), randomBytes(1, size), 0
			var received atomic.Int64
			HandleOrdered(s, custom, func(ctx context.Context, _ *note, got []byte) (func(context.Context) (*note, error), error) {
				<-release
				assert.True(t, bytes.Equal(payload, got))
				assert.Equal(t, "CN=server", PeerAddr(ctx).(*transport.SecureAddr).Subject)
				received.Add(1)
				return nil, errcode.ErrUnavailable
			})
			s.Serve(l)

			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			for ; err == nil; sent++ {
				err = Notify(ctx, c, custom, &note{}, payload)
			}
			assertOutcomeUnknown(t, err)
			close(release)
			synctest.Wait()
			assert.EqualValues(t, sent, received.Load())
		})
	}
}
