package portmux

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/rpc"
	"github.com/replog/replog/internal/testca"
	"github.com/replog/replog/transport"
)

func secured(t *testing.T, ca, own *testca.Cert) transport.Transport {
	cfg := transport.TLSConfig{CAs: ca.Bundle}
	if own != nil {
		cfg.Certificate = own.Get
	}
	tr, err := transport.TLS(cfg)
	require.NoError(t, err)
	return tr
}

// serveAll serves every service on loopback, and returns a function that tries one.
func serveAll(t *testing.T, node transport.Transport) (try func(transport.Transport, Service) error) {
	l, err := node.Listen("127.0.0.1:0")
	require.NoError(t, err)
	m := New(node, l, nil)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	for s := Client; s <= NodeClient; s++ {
		l, err := m.Transport(s).Listen("")
		require.NoError(t, err)
		acceptor := rpc.Serve(l, rpc.Options{}, func(context.Context, *rpc.Stream) {})
		t.Cleanup(func() { assert.NoError(t, acceptor.Close()) })
	}
	return func(from transport.Transport, s Service) error {
		stream, err := rpc.Dial(t.Context(), Dialer(from, s), l.Addr().String(), rpc.Options{})
		if err != nil {
			return err
		}
		return stream.Close()
	}
}

func TestPeerServicesTakeANodesCertificate(t *testing.T) {
	ca := testca.New(t, "ca")
	node, client, anonymous := secured(t, ca, ca.Node("node")), secured(t, ca, ca.Issue("billing")), secured(t, ca, nil)
	try := serveAll(t, node)
	require.NoError(t, try(client, Client))
	require.NoError(t, try(anonymous, Client))
	for _, s := range []Service{Replication, Control, Quorum, NodeClient} {
		require.NoError(t, try(node, s))
		require.ErrorIs(t, try(anonymous, s), errcode.ErrNotAuthorized)
		err := try(client, s)
		require.ErrorIs(t, err, errcode.ErrNotAuthorized)
		require.ErrorContains(t, err, `"CN=billing" may not replicate, vote or control`)
	}
}

func TestTLSOnOneSideOnlyIsNamed(t *testing.T) {
	ca := testca.New(t, "ca")
	secure := secured(t, ca, ca.Node("node"))
	for says, err := range map[string]error{
		"the peer speaks TLS and this side does not": serveAll(t, secure)(transport.TCP(), Client),
		"the peer does not speak TLS":                serveAll(t, transport.TCP())(secure, Client),
	} {
		require.ErrorIs(t, err, transport.ErrHandshake)
		require.ErrorContains(t, err, says)
	}
}

// claiming is a listener in memory that claims another address.
type claiming struct {
	net.Listener
	addr net.Addr
}

func (c claiming) Addr() net.Addr { return c.addr }

func TestPlaintextBeyondLoopbackWarnsOnce(t *testing.T) {
	tcp := func(ip string) net.Addr { return &net.TCPAddr{IP: net.ParseIP(ip), Port: 9092} }
	host := transport.NewNetwork().Host("node")
	for addr, warnings := range map[net.Addr]int{
		tcp("192.0.2.1"): 1, tcp("0.0.0.0"): 1, tcp("::"): 1, tcp(""): 1,
		tcp("127.0.0.1"): 0, tcp("::1"): 0, &transport.SecureAddr{Addr: tcp("192.0.2.1")}: 0, nil: 0,
	} {
		l, err := host.Listen("node:0")
		require.NoError(t, err)
		if addr != nil {
			l = claiming{l, addr}
		}
		var log bytes.Buffer
		require.NoError(t, New(host, l, slog.New(slog.NewTextHandler(&log, nil))).Close())
		assert.Equal(t, warnings, strings.Count(log.String(), "without TLS"), addr)
	}
}
