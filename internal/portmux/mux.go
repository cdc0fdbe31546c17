package portmux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/replog/replog/internal/accept"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/rpc"
	"github.com/replog/replog/transport"
)

const (
	// maxPending bounds the connections that have yet to name a service, and apart from those the
	// ones that wait for each service, so that clients of a starting node cannot shut its peers out.
	maxPending = 1024
	// pendingTimeout bounds each of those two waits.
	pendingTimeout = 10 * time.Second
)

// Mux hands the connections of one listener to the services they name.
type Mux struct {
	transport transport.Transport
	listener  net.Listener
	logger    *slog.Logger
	services  map[Service]*service // never changes
	unnamed   chan struct{}        // a slot for each connection whose preamble is awaited
	warned    atomic.Pointer[time.Time]

	ctx      context.Context
	cancel   context.CancelFunc
	routines sync.WaitGroup
}

// New starts sharing l, which the Mux then owns. If l is nil, the services' listeners never
// accept. The logger may be nil.
func New(t transport.Transport, l net.Listener, logger *slog.Logger) *Mux {
	m := &Mux{
		transport: t,
		listener:  l,
		logger:    cmp.Or(logger, slog.New(slog.DiscardHandler)),
		services:  map[Service]*service{},
		unnamed:   make(chan struct{}, maxPending),
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	for s := Client; s <= NodeClient; s++ {
		m.services[s] = newService(m.ctx)
	}
	if l != nil && exposed(l.Addr()) {
		m.logger.Warn("listening beyond loopback without TLS: anybody who can connect can read, write, replicate, vote and control; use transport.TLS",
			"addr", l.Addr().String())
	}
	if l != nil {
		m.routines.Go(func() {
			accept.Loop(m.ctx, l, m.logger, m.admit)
			m.cancel()
		})
	}
	return m
}

// Transport returns a Transport that dials as Dialer's does, and whose Listen gives the service's
// listener whatever the address. Connections wait a while for a service's first Listen, and are
// dropped at once while its listener is closed.
func (m *Mux) Transport(s Service) transport.Transport {
	return serviceTransport{dialer{m.transport, s}, m}
}

// Close closes the listeners, and the connections that no service has accepted.
func (m *Mux) Close() (err error) {
	m.cancel()
	if m.listener != nil {
		err = m.listener.Close()
	}
	m.routines.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// admit holds up the accept loop while there is no slot, which leaves dials in the backlog.
func (m *Mux) admit(conn net.Conn) {
	select {
	case m.unnamed <- struct{}{}:
	case <-m.ctx.Done():
		_ = conn.Close()
		return
	}
	m.routines.Go(func() {
		s, err := m.readPreamble(conn)
		<-m.unnamed
		if err == nil {
			err = s.deliver(conn)
		}
		if err != nil {
			level := slog.LevelDebug
			if (errors.Is(err, transport.ErrHandshake) || errors.Is(err, errcode.ErrNotAuthorized)) && m.mayWarn() {
				level = slog.LevelWarn
			}
			m.logger.Log(m.ctx, level, "dropped a connection", "peer", conn.RemoteAddr().String(), "error", err)
			_ = conn.Close()
		}
	})
}

func (m *Mux) readPreamble(conn net.Conn) (*service, error) {
	defer context.AfterFunc(m.ctx, func() { _ = conn.Close() })()
	if err := conn.SetReadDeadline(time.Now().Add(pendingTimeout)); err != nil {
		return nil, err
	}
	var preamble [len(magic) + 1]byte
	if _, err := io.ReadFull(conn, preamble[:]); err != nil {
		return nil, err
	}
	if strings.HasPrefix(string(preamble[:]), tlsHello) {
		answerTLS(conn)
		return nil, errUnexpectedTLS
	}
	named := Service(preamble[len(magic)])
	s := m.services[named]
	if s == nil || string(preamble[:len(magic)]) != magic {
		return nil, fmt.Errorf("its first bytes, %q, name no service", preamble)
	}
	if err := checkAccess(conn.RemoteAddr(), named); err != nil {
		rpc.Refuse(conn, err)
		return nil, err
	}
	return s, conn.SetReadDeadline(time.Time{})
}

type serviceTransport struct {
	dialer
	mux *Mux
}

func (t serviceTransport) Listen(string) (net.Listener, error) {
	s := t.mux.services[t.service]
	if s == nil {
		return nil, fmt.Errorf("listen: there is no service %d", t.service)
	}
	if t.mux.listener == nil {
		return s.listen(noAddr{})
	}
	return s.listen(t.mux.listener.Addr())
}

// noAddr is the address of a Mux without a listener.
type noAddr struct{}

func (noAddr) Network() string { return "none" }
func (noAddr) String() string  { return "" }
