package accept

import (
	"log/slog"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// scriptedListener's Accept returns each result in turn.
type scriptedListener struct {
	net.Listener
	results []error
}

func (l *scriptedListener) Addr() net.Addr { return &net.TCPAddr{} }

func (l *scriptedListener) Accept() (net.Conn, error) {
	err := l.results[0]
	l.results = l.results[1:]
	return nil, err
}

func TestLoopPausesAfterFailuresAndEndsOnlyAtClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &scriptedListener{results: []error{nil, syscall.EMFILE, syscall.EMFILE, nil, net.ErrClosed}}
		start, admitted := time.Now(), 0
		Loop(t.Context(), l, slog.New(slog.DiscardHandler), func(net.Conn) { admitted++ })
		assert.Equal(t, 2, admitted)
		assert.Positive(t, time.Since(start))
	})
}
