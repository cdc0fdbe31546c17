// Package transporttest checks that an implementation of transport.Transport behaves as nodes and
// clients need it to. It uses only the exported interface and the standard library.
package transporttest

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/replog/replog/transport"
)

// patience bounds each wait for something that must happen. Only a failing test uses it up.
const patience = 30 * time.Second

// TestTransport runs the suite as subtests of t. Each subtest calls open for a Transport and an
// address at which it can listen and dial itself, such as "127.0.0.1:0".
func TestTransport(t *testing.T, open func(t *testing.T) (tr transport.Transport, listenAddr string)) {
	for _, test := range []struct {
		name string
		run  func(*fixture)
	}{
		{"AddressInUseCannotBeListenedOn", addressInUse},
		{"DialIsRefusedOnceListenerCloses", refusedAfterClose},
		{"AddressCanBeListenedOnAgainAtOnce", listenAgain},
		{"CloseEndsAccept", closeEndsAccept},
		{"DialHonoursEndedContext", dialWithEndedContext},
		{"ConnectionOutlivesDialContextAndListener", connectionOutlives},
		{"BulkFlowsBothWaysAtOnce", bulkBothWays},
		{"ConnectionsDoNotMix", connectionsDoNotMix},
		{"PeerDrainsBytesBeforeEOF", drainBeforeEOF},
		{"WritesToClosedPeerFail", writesToClosedPeer},
		{"CloseEndsReadAndWrite", closeEndsReadAndWrite},
		{"ReadDeadlineEndsReadAndCanBeLifted", readDeadline},
		{"WriteDeadlineEndsWriteToPeerThatDoesNotRead", writeDeadline},
		{"PastDeadlineInterruptsWaitingCalls", pastDeadlineInterrupts},
	} {
		t.Run(test.name, func(t *testing.T) {
			tr, addr := open(t)
			f := &fixture{T: t, transport: tr}
			f.listener = f.listen(addr)
			f.addr = f.listener.Addr().String()
			test.run(f)
		})
	}
}

// fixture is a subtest with a listener. Its methods are for the subtest's own goroutine.
type fixture struct {
	*testing.T
	transport transport.Transport
	listener  net.Listener
	addr      string
}

func (f *fixture) must(what string, err error) {
	f.Helper()
	if err != nil {
		f.Fatalf("%s: %v", what, err)
	}
}

func (f *fixture) mustMatch(what string, err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("%s: got error %v, want one that matches %q", what, err, want)
	}
}

// start runs call on a goroutine, and returns a function that waits for its result.
func (f *fixture) start(call func() error) (wait func() error) {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return func() error {
		f.Helper()
		select {
		case err := <-result:
			return err
		case <-time.After(patience):
			f.Fatalf("a call has not returned after %v", patience)
			return nil
		}
	}
}

func (f *fixture) finish(call func() error) error {
	f.Helper()
	return f.start(call)()
}

func (f *fixture) listen(addr string) net.Listener {
	f.Helper()
	l, err := f.transport.Listen(addr)
	f.must("Listen", err)
	f.Cleanup(func() { _ = l.Close() })
	return l
}

func (f *fixture) dialError(ctx context.Context) error {
	f.Helper()
	return f.finish(func() error {
		conn, err := f.transport.Dial(ctx, f.addr)
		if err == nil {
			_ = conn.Close()
		}
		return err
	})
}

// connect returns both ends of a new connection, after the dial's context has ended. One byte has
// crossed it, so a transport that shakes hands on first use has done so.
func (f *fixture) connect() (dialled, accepted net.Conn) {
	f.Helper()
	wait := f.start(func() (err error) {
		if accepted, err = f.listener.Accept(); err == nil {
			_, err = accepted.Read(make([]byte, 1))
		}
		return err
	})
	ctx, cancel := context.WithTimeout(f.Context(), patience)
	defer cancel()
	dialled, err := f.transport.Dial(ctx, f.addr)
	f.must("Dial", err)
	f.Cleanup(func() { _ = dialled.Close() })
	_, err = dialled.Write([]byte{0})
	f.must("first Write", err)
	f.must("Accept and first Read", wait())
	f.Cleanup(func() { _ = accepted.Close() })
	return dialled, accepted
}
