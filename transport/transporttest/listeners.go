package transporttest

import (
	"context"
	"errors"
	"net"

	"github.com/replog/replog/transport"
)

func addressInUse(f *fixture) {
	if l, err := f.transport.Listen(f.addr); err == nil {
		_ = l.Close()
		f.Fatalf("a second Listen on %s succeeded", f.addr)
	}
}

func refusedAfterClose(f *fixture) {
	f.must("Close", f.listener.Close())
	f.mustMatch("Dial", f.dialError(f.Context()), transport.ErrRefused)
}

func listenAgain(f *fixture) {
	dialled, accepted := f.connect()
	// Closing this end first is what leaves a TCP port in TIME_WAIT.
	f.must("Close", accepted.Close())
	_ = f.finish(func() error { return readByte(dialled) })
	_ = dialled.Close()
	f.must("Close", f.listener.Close())
	f.listener = f.listen(f.addr)
	f.exchange(f.connect())
}

func closeEndsAccept(f *fixture) {
	accept := func() error {
		_, err := f.listener.Accept()
		return err
	}
	wait := f.start(accept)
	f.must("Close", f.listener.Close())
	f.mustMatch("Accept during Close", wait(), net.ErrClosed)
	f.mustMatch("Accept after Close", f.finish(accept), net.ErrClosed)
}

func dialWithEndedContext(f *fixture) {
	ctx, cancel := context.WithCancel(f.Context())
	cancel()
	err := f.dialError(ctx)
	f.mustMatch("Dial", err, context.Canceled)
	if errors.Is(err, transport.ErrRefused) {
		f.Fatalf("a cancelled Dial reports a refusal: %v", err)
	}
}

func connectionOutlives(f *fixture) {
	dialled, accepted := f.connect()
	f.must("Close", f.listener.Close())
	f.exchange(dialled, accepted)
}
