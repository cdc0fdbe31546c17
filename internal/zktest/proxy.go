package zktest

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"
)

// Proxy is one user's way to a Server.
type Proxy struct {
	listener net.Listener
	target   string
	wg       sync.WaitGroup

	mu        sync.Mutex
	flowing   chan struct{}   // closed unless the way is cut
	era       context.Context // ends the connections made so far
	endEra    context.CancelFunc
	intercept func(request []byte)
}

// NewProxy forwards to the server until the test ends.
func (s *Server) NewProxy(t testing.TB) *Proxy {
	p := &Proxy{listener: listen(t), target: s.addr, flowing: make(chan struct{})}
	close(p.flowing)
	p.era, p.endEra = context.WithCancel(context.Background())
	accepted := make(chan struct{})
	go func() {
		defer close(accepted)
		for {
			client, err := p.listener.Accept()
			if err != nil {
				return
			}
			p.wg.Go(func() { p.serve(client) })
		}
	}()
	t.Cleanup(func() {
		_ = p.listener.Close()
		<-accepted
		p.mu.Lock()
		p.endEra()
		p.mu.Unlock()
		p.wg.Wait()
	})
	return p
}

// Addr returns the proxy's HOST:PORT.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut holds back everything in both directions, closes included, until Heal.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-p.flowing:
		p.flowing = make(chan struct{})
	default:
	}
}

// Heal lets what was held back go on.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-p.flowing:
	default:
		close(p.flowing)
	}
}

// Break closes the present connections, and drops what they hold back.
func (p *Proxy) Break() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endEra()
	p.era, p.endEra = context.WithCancel(context.Background())
}

// Intercept has f called with each request, just before the server gets it. The request is past
// the reach of a Cut by then, but its answer is not.
func (p *Proxy) Intercept(f func(request []byte)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.intercept = f
}

func (p *Proxy) serve(client net.Conn) {
	p.mu.Lock()
	ctx, cancel := context.WithCancel(p.era)
	p.mu.Unlock()
	defer cancel()
	defer func() { _ = client.Close() }()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	p.wg.Go(func() { p.forward(ctx, server, client, true); cancel() })
	p.wg.Go(func() { p.forward(ctx, client, server, false); cancel() })
	<-ctx.Done()
}

func (p *Proxy) forward(ctx context.Context, to, from net.Conn, requests bool) {
	for {
		packet, err := readPacket(from)
		p.mu.Lock()
		flowing, intercept := p.flowing, p.intercept
		p.mu.Unlock()
		select {
		case <-flowing:
		case <-ctx.Done():
		}
		if err != nil || ctx.Err() != nil {
			return
		}
		if requests && intercept != nil {
			intercept(packet)
		}
		if _, err := to.Write(packet); err != nil {
			return
		}
	}
}

func readPacket(from io.Reader) ([]byte, error) {
	packet := make([]byte, 4)
	if _, err := io.ReadFull(from, packet); err != nil {
		return nil, err
	}
	packet = append(packet, make([]byte, binary.BigEndian.Uint32(packet))...)
	_, err := io.ReadFull(from, packet[4:])
	return packet, err
}
