package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
)

const (
	// maxBacklog bounds the connections that wait for Accept. Further dials wait.
	maxBacklog      = 1024
	firstPickedPort = 32768
)

// address is a net.Addr on a Network.
type address string

func (address) Network() string  { return "memory" }
func (a address) String() string { return string(a) }

func opError(op string, addr address, err error) error {
	return &net.OpError{Op: op, Net: addr.Network(), Addr: addr, Err: err}
}

// host is one incarnation of a host: it works until the host is killed.
type host struct {
	network *Network
	name    string
}

func (h *host) checkAlive() error {
	if h.network.hosts[h.name] != h {
		return fmt.Errorf("host %q was killed: %w", h.name, net.ErrClosed)
	}
	return nil
}

func (h *host) Listen(addr string) (net.Listener, error) {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := h.checkAlive(); err != nil {
		return nil, opError("listen", address(addr), err)
	}
	if name, port, err := net.SplitHostPort(addr); err == nil && port == "0" {
		addr = n.pickAddress(cmp.Or(name, h.name))
	}
	if n.listeners[addr] != nil {
		return nil, opError("listen", address(addr), errors.New("address already in use"))
	}
	l := &listener{network: n, host: h.name, addr: address(addr)}
	n.listeners[addr], n.owners[addr] = l, h.name
	n.changed.Broadcast()
	return l, nil
}

// pickAddress returns an address that was never listened on.
func (n *Network) pickAddress(name string) string {
	for {
		n.lastPort++
		addr := net.JoinHostPort(name, strconv.Itoa(n.lastPort))
		if _, used := n.owners[addr]; !used {
			return addr
		}
	}
}

// ownerOf goes by the name in an address that nobody has listened on yet.
func (n *Network) ownerOf(addr string) string {
	if owner, ok := n.owners[addr]; ok {
		return owner
	}
	name, _, _ := net.SplitHostPort(addr)
	return cmp.Or(name, addr)
}

func (h *host) Dial(ctx context.Context, addr string) (net.Conn, error) {
	n := h.network
	defer context.AfterFunc(ctx, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.changed.Broadcast()
	})()
	n.mu.Lock()
	defer n.mu.Unlock()
	for ; ; n.changed.Wait() {
		if err := cmp.Or(h.checkAlive(), ctx.Err()); err != nil {
			return nil, opError("dial", address(addr), err)
		}
		r := route{from: h.name, to: n.ownerOf(addr)}
		switch f, l := n.faultOn(r), n.listeners[addr]; {
		case f.cut:
		case l == nil:
			return nil, opError("dial", address(addr), refusal{})
		case len(l.backlog) < maxBacklog:
			n.dials++
			local := net.JoinHostPort(h.name, strconv.Itoa(n.dials%firstPickedPort))
			link := newLink(n, r, f, address(local), l.addr)
			n.links[link] = struct{}{}
			l.backlog = append(l.backlog, link)
			n.changed.Broadcast()
			return &link.dialler, nil
		}
	}
}

// listener's state is guarded by its network's mutex.
type listener struct {
	network *Network
	host    string
	addr    address
	backlog []*link
	closed  bool
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) Accept() (net.Conn, error) {
	n := l.network
	n.mu.Lock()
	defer n.mu.Unlock()
	for len(l.backlog) == 0 {
		if l.closed {
			return nil, opError("accept", l.addr, net.ErrClosed)
		}
		n.changed.Wait()
	}
	link := l.backlog[0]
	l.backlog[0], l.backlog = nil, l.backlog[1:]
	n.changed.Broadcast()
	return &link.acceptor, nil
}

func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if l.closed {
		return opError("close", l.addr, net.ErrClosed)
	}
	l.shut()
	return nil
}

func (l *listener) shut() {
	for _, link := range l.backlog {
		_ = l.network.closeConn(&link.acceptor)
	}
	l.closed, l.backlog = true, nil
	delete(l.network.listeners, string(l.addr))
	l.network.changed.Broadcast()
}
