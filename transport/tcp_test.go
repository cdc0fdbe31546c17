package transport

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// scriptedTCP resolves every name to the given addresses, each of which is named for what a dial
// to it does. The far ends of the connections it makes arrive on the channel.
func scriptedTCP(ips ...string) (tcp, chan net.Conn) {
	farEnds := make(chan net.Conn, len(ips))
	return tcp{
		lookup: func(context.Context, string) ([]string, error) { return ips, nil },
		dial: func(ctx context.Context, _, addr string) (net.Conn, error) {
			switch ip, _, _ := net.SplitHostPort(addr); ip {
			case "refuses":
				return nil, &net.OpError{Op: "dial", Err: os.NewSyscallError("connect", errnoRefused)}
			case "unusable":
				return nil, &net.OpError{Op: "dial", Err: os.NewSyscallError("connect", errnoNoSource)}
			case "fails":
				return nil, errors.New("no route to host")
			case "hangs":
				<-ctx.Done()
				return nil, ctx.Err()
			case "late":
				<-ctx.Done()
			}
			near, far := net.Pipe()
			farEnds <- far
			return near, nil
		},
	}, farEnds
}

func TestNameIsRefusedOnlyIfEveryUsableAddressRefuses(t *testing.T) {
	for _, tc := range []struct {
		ips     []string
		refused bool
	}{
		{[]string{"refuses", "refuses"}, true},
		{[]string{"unusable", "refuses"}, true},
		{[]string{"refuses", "unusable"}, true},
		{[]string{"unusable"}, false},
		{[]string{"refuses", "fails"}, false},
		{[]string{"refuses", "hangs"}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			tr, _ := scriptedTCP(tc.ips...)
			_, err := tr.Dial(ctx, "name:1")
			require.Error(t, err)
			assert.Equal(t, tc.refused, errors.Is(err, ErrRefused), "%v: %v", tc.ips, err)
		})
	}
}

func TestDialGetsPastBadAddressesAndClosesSpareConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr, farEnds := scriptedTCP("refuses", "hangs", "late", "accepts", "accepts")
		start := time.Now()
		conn, err := tr.Dial(t.Context(), "name:1")
		require.NoError(t, err)
		assert.Equal(t, 2*headStart, time.Since(start))
		require.Len(t, farEnds, 2)

		winner, spare := <-farEnds, <-farEnds
		_, err = spare.Read(make([]byte, 1))
		assert.ErrorIs(t, err, io.EOF)
		go func() { _, _ = conn.Write([]byte{1}) }()
		_, err = winner.Read(make([]byte, 1))
		assert.NoError(t, err)
	})
}

func TestDialNamesAMalformedAddress(t *testing.T) {
	tr, _ := scriptedTCP("accepts")
	_, err := tr.Dial(t.Context(), "no-port")
	assert.ErrorContains(t, err, "no-port")
}
