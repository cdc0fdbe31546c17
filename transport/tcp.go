package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

// headStart is how long one address of a name is tried before the next is tried beside it.
const headStart = 250 * time.Millisecond

// TCP returns the Transport for plain TCP. Addresses are "host:port". A port can be listened on
// again as soon as its listener is closed.
//
// A name with several addresses counts as refused if all that this machine can reach refuse.
func TCP() Transport {
	return tcp{lookup: net.DefaultResolver.LookupHost, dial: new(net.Dialer).DialContext}
}

type tcp struct {
	lookup func(ctx context.Context, host string) ([]string, error)
	dial   func(ctx context.Context, network, addr string) (net.Conn, error)
}

func (tcp) Listen(addr string) (net.Listener, error) { return net.Listen("tcp", addr) }

// Dial resolves the name itself because net.Dialer reports only the first address's error, which
// cannot tell whether the host refused.
func (t tcp) Dial(ctx context.Context, addr string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(addr)
	ips := []string{host}
	if err == nil && host != "" {
		ips, err = t.lookup(ctx, host)
	}
	if err != nil {
		return nil, fmt.Errorf("dial tcp %s: %w", addr, err)
	}
	conn, failures := t.dialFirst(ctx, ips, port)
	switch {
	case conn != nil:
		return conn, nil
	case allRefused(failures):
		return nil, fmt.Errorf("dial tcp %s: %w", addr, refusal{})
	case ctx.Err() != nil:
		return nil, fmt.Errorf("dial tcp %s: %w", addr, ctx.Err())
	default:
		return nil, errors.Join(failures...)
	}
}

type dialResult struct {
	conn net.Conn
	err  error
}

// dialFirst returns the first connection made, or else every address's error.
func (t tcp) dialFirst(ctx context.Context, ips []string, port string) (winner net.Conn, failures []error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan dialResult)
	for running := 0; running > 0 || len(ips) > 0; {
		var next <-chan time.Time
		if len(ips) > 0 {
			addr := net.JoinHostPort(ips[0], port)
			go func() {
				conn, err := t.dial(ctx, "tcp", addr)
				results <- dialResult{conn, err}
			}()
			running, ips, next = running+1, ips[1:], time.After(headStart)
		}
		select {
		case <-next:
		case r := <-results:
			running--
			switch {
			case r.err != nil:
				failures = append(failures, r.err)
			case winner != nil:
				_ = r.conn.Close()
			default:
				winner, ips = r.conn, nil
				cancel()
			}
		}
	}
	return winner, failures
}

// allRefused overlooks addresses that this machine has no way to try, as with IPv6 on many hosts.
func allRefused(failures []error) (refused bool) {
	for _, err := range failures {
		switch {
		case errors.Is(err, errnoRefused):
			refused = true
		case !errors.Is(err, errnoNoSource) && !errors.Is(err, errnoNoNetwork) && !errors.Is(err, errnoNoFamily):
			return false
		}
	}
	return refused
}
