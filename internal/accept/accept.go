// Package accept runs a listener's accept loop. It knows nothing of what the connections carry.
package accept

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/replog/replog/internal/backoff"
)

// Loop passes each connection to admit until l is closed. Any other failure, such as running out
// of file descriptors, is taken to be passing: Loop pauses and tries again unless ctx has ended.
func Loop(ctx context.Context, l net.Listener, logger *slog.Logger, admit func(net.Conn)) {
	pace := backoff.Backoff{Min: 5 * time.Millisecond, Max: time.Second}
	for {
		conn, err := l.Accept()
		if err == nil {
			pace.Reset()
			admit(conn)
			continue
		}
		if errors.Is(err, net.ErrClosed) || ctx.Err() != nil {
			return
		}
		logger.Warn("cannot accept a connection; will try again", "addr", l.Addr(), "error", err)
		if !pace.Wait(ctx) {
			return
		}
	}
}
