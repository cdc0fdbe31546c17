package transport_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/testca"
	"github.com/replog/replog/transport"
	"github.com/replog/replog/transport/transporttest"
)

func newTLS(t testing.TB, under transport.Transport, cfg transport.TLSConfig) transport.Transport {
	t.Helper()
	cfg.Transport = under
	tr, err := transport.TLS(cfg)
	require.NoError(t, err)
	return tr
}

func nodeConfig(ca *testca.Cert) transport.TLSConfig {
	return transport.TLSConfig{Certificate: ca.Node("node").Get, CAs: ca.Bundle}
}

func listen(t testing.TB, tr transport.Transport, addr string) net.Listener {
	t.Helper()
	l, err := tr.Listen(addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// meet returns both ends of a connection over which a byte has gone and come back, or else the
// dialler's error.
func meet(t testing.TB, l net.Listener, dialler transport.Transport) (dialled, accepted net.Conn, err error) {
	t.Helper()
	served := make(chan net.Conn, 1)
	go func() {
		conn, err := l.Accept()
		if assert.NoError(t, err) {
			if _, err := io.CopyN(conn, conn, 1); err != nil {
				_ = conn.Close()
			}
		}
		served <- conn
	}()
	if dialled, err = dialler.Dial(t.Context(), l.Addr().String()); err == nil {
		t.Cleanup(func() { _ = dialled.Close() })
		if _, err = dialled.Write([]byte{1}); err == nil {
			_, err = dialled.Read(make([]byte, 1))
		}
	}
	accepted = <-served
	t.Cleanup(func() { _ = accepted.Close() })
	return dialled, accepted, err
}

func peerOf(conn net.Conn) *transport.SecureAddr { return conn.RemoteAddr().(*transport.SecureAddr) }

func TestTLSOverTCPConforms(t *testing.T) {
	transporttest.TestTransport(t, func(t *testing.T) (transport.Transport, string) {
		return newTLS(t, nil, nodeConfig(testca.New(t, "ca"))), "127.0.0.1:0"
	})
}

func TestMutualTLSInMemoryConforms(t *testing.T) {
	transporttest.TestTransport(t, func(t *testing.T) (transport.Transport, string) {
		cfg := nodeConfig(testca.New(t, "ca"))
		cfg.RequireClientCert = true
		return newTLS(t, transport.NewNetwork().Host("node"), cfg), "node:0"
	})
}

func TestOnlyAMarkedCertificateOfTheNodesCAIsANodes(t *testing.T) {
	ca, clientCA := testca.New(t, "ca"), testca.New(t, "clients")
	host, cfg := transport.NewNetwork().Host("node"), nodeConfig(ca)
	cfg.ClientCAs = clientCA.Bundle
	l := listen(t, newTLS(t, host, cfg), "node:1")
	for cert, node := range map[*testca.Cert]bool{
		ca.Node("marked"): true, ca.Intermediate("sub").Node("indirect"): true,
		ca.Issue("unmarked"): false, clientCA.Issue("client"): false, clientCA.Node("marked-client"): false,
	} {
		dialled, accepted, err := meet(t, l, newTLS(t, host, transport.TLSConfig{Certificate: cert.Get, CAs: ca.Bundle}))
		require.NoError(t, err)
		assert.Equal(t, cert.Leaf.Subject.String(), peerOf(accepted).Subject)
		assert.Equal(t, node, peerOf(accepted).Node, cert.Leaf.Subject)
		assert.Equal(t, "CN=node", peerOf(dialled).Subject)
	}
	dialled, accepted, err := meet(t, l, newTLS(t, host, transport.TLSConfig{CAs: ca.Bundle}))
	require.NoError(t, err)
	assert.Equal(t, &transport.SecureAddr{Addr: dialled.LocalAddr()}, peerOf(accepted))
}

func TestClientCAUnderTheNodesCACannotMakeANode(t *testing.T) {
	ca := testca.New(t, "ca")
	clientCA := ca.Intermediate("clients")
	host, cfg := transport.NewNetwork().Host("node"), nodeConfig(ca)
	cfg.ClientCAs = clientCA.Bundle
	l := listen(t, newTLS(t, host, cfg), "node:1")
	_, accepted, err := meet(t, l, newTLS(t, host, transport.TLSConfig{Certificate: clientCA.Node("marked-client").Get, CAs: ca.Bundle}))
	require.NoError(t, err)
	assert.False(t, peerOf(accepted).Node)
}

func TestDiallerHearsWhyAHandshakeFailed(t *testing.T) {
	for says, dialler := range map[string]func(ca, foreign *testca.Cert) transport.TLSConfig{
		"certificate required": func(ca, _ *testca.Cert) transport.TLSConfig { return transport.TLSConfig{CAs: ca.Bundle} },
		"unknown certificate authority": func(ca, foreign *testca.Cert) transport.TLSConfig {
			return transport.TLSConfig{CAs: ca.Bundle, Certificate: foreign.Node("node").Get}
		},
		"expired certificate": func(ca, _ *testca.Cert) transport.TLSConfig {
			brief := ca.Issue("client", func(c *x509.Certificate) { c.NotAfter = time.Now().Add(time.Second) })
			return transport.TLSConfig{CAs: ca.Bundle, Certificate: brief.Get}
		},
		"signed by unknown authority": func(_, foreign *testca.Cert) transport.TLSConfig { return nodeConfig(foreign) },
		"valid for node, not other": func(ca, _ *testca.Cert) transport.TLSConfig {
			return transport.TLSConfig{CAs: ca.Bundle, ServerName: "other"}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			ca, host := testca.New(t, "ca"), transport.NewNetwork().Host("node")
			cfg, own := nodeConfig(ca), dialler(ca, testca.New(t, "foreign"))
			cfg.RequireClientCert, own.Logger = true, slog.New(slog.DiscardHandler)
			l, tr := listen(t, newTLS(t, host, cfg), "node:1"), newTLS(t, host, own)
			time.Sleep(time.Minute)
			_, accepted, err := meet(t, l, tr)
			require.ErrorIs(t, err, transport.ErrHandshake)
			require.ErrorContains(t, err, says)
			assert.Empty(t, peerOf(accepted).Subject)
		})
	}
}

func TestClientsCertificateCannotPoseAsANode(t *testing.T) {
	ca, host := testca.New(t, "ca"), transport.NewNetwork().Host("node")
	l := tls.NewListener(listen(t, host, "node:1"), &tls.Config{Certificates: []tls.Certificate{ca.Issue("node").Certificate}})
	_, _, err := meet(t, l, newTLS(t, host, transport.TLSConfig{CAs: ca.Bundle}))
	require.ErrorIs(t, err, transport.ErrHandshake)
	require.ErrorContains(t, err, "is not a node's")
}

func TestUnusableTLSConfigIsRefusedByName(t *testing.T) {
	ca := testca.New(t, "ca")
	mismatched := ca.Node("node")
	mismatched.PrivateKey = ca.PrivateKey
	serverOnly := func(c *x509.Certificate) { c.ExtKeyUsage = c.ExtKeyUsage[:1] }
	for says, cfg := range map[string]transport.TLSConfig{
		"one of CAFile and CAs":     {},
		"both CertFile and KeyFile": {CAs: ca.Bundle, CertFile: "a"},
		"missing.pem":               {CAFile: "missing.pem"},
		"returned no certificate":   {CAs: func() ([]*x509.Certificate, error) { return nil, nil }},
		"does not match":            {CAs: ca.Bundle, Certificate: mismatched.Get},
		"expired at":                {CAs: ca.Bundle, Certificate: ca.Node("node", func(c *x509.Certificate) { c.NotAfter = c.NotBefore }).Get},
		"needs a certificate":       {CAs: ca.Bundle},
		"URI:replog://node":         {CAs: ca.Bundle, Certificate: ca.Issue("node").Get},
		"incompatible key usage":    {CAs: ca.Bundle, Certificate: ca.Node("node", serverOnly).Get},
		"unknown authority":         {CAs: ca.Bundle, Certificate: testca.New(t, "foreign").Node("node").Get},
	} {
		cfg.Transport = transport.NewNetwork().Host("node")
		tr, err := transport.TLS(cfg)
		if err == nil {
			_, err = tr.Listen("node:1")
		}
		require.ErrorIs(t, err, errcode.ErrInvalidConfig, says)
		require.ErrorContains(t, err, says)
	}
}

func TestSilentPeerCostsOneHandshakeTimeoutAndHoldsUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host, start := transport.NewNetwork().Host("node"), time.Now()
		tr := newTLS(t, host, nodeConfig(testca.New(t, "ca")))
		l := listen(t, tr, "node:1")
		silent, err := host.Dial(t.Context(), "node:1")
		require.NoError(t, err)
		defer func() { _ = silent.Close() }()
		waiting, err := l.Accept()
		require.NoError(t, err)
		_, _, err = meet(t, l, tr)
		require.NoError(t, err)
		assert.Zero(t, time.Since(start))

		_, err = waiting.Read(make([]byte, 1))
		require.ErrorContains(t, err, "no TLS handshake within 10s")
		_, err = tr.Dial(t.Context(), "node:1") // which nobody accepts
		require.ErrorContains(t, err, "no TLS handshake within 10s")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = tr.Dial(ctx, "node:1")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 21*time.Second, time.Since(start))
	})
}

func TestTLSWriteCanBeTakenUpAgainAfterATimeoutAndCloseDoesNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTLS(t, transport.NewNetwork().Host("node"), nodeConfig(testca.New(t, "ca")))
		dialled, accepted, err := meet(t, listen(t, tr, "node:1"), tr)
		require.NoError(t, err)
		data := make([]byte, 8<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		require.NoError(t, dialled.SetWriteDeadline(time.Now().Add(time.Second)))
		n, err := dialled.Write(data)
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		require.NoError(t, dialled.SetWriteDeadline(time.Time{}))
		go func() {
			_, err := dialled.Write(slices.Concat(data[n:], data))
			assert.ErrorIs(t, err, net.ErrClosed)
		}()
		got := make([]byte, len(data))
		_, err = io.ReadFull(accepted, got)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(data, got))

		synctest.Wait()
		start := time.Now()
		require.NoError(t, dialled.Close())
		assert.Zero(t, time.Since(start))
	})
}

// counting counts the writes on the connections that it dials.
type counting struct {
	transport.Transport
	net.Conn
	writes *atomic.Int64
}

func (c counting) Dial(ctx context.Context, addr string) (_ net.Conn, err error) {
	c.Conn, err = c.Transport.Dial(ctx, addr)
	return c, err
}

func (c counting) Write(b []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(b)
}

func TestTLSGathersAVectorIntoFewWrites(t *testing.T) {
	under := counting{Transport: transport.NewNetwork().Host("node"), writes: new(atomic.Int64)}
	tr := newTLS(t, under, nodeConfig(testca.New(t, "ca")))
	dialled, _, err := meet(t, listen(t, tr, "node:1"), tr)
	require.NoError(t, err)
	under.writes.Store(0)
	parts := net.Buffers(append(slices.Repeat([][]byte{make([]byte, 100)}, 100), make([]byte, 400_000)))
	n, err := dialled.(interface {
		WriteBuffers(*net.Buffers) (int64, error)
	}).WriteBuffers(&parts)
	require.NoError(t, err)
	assert.EqualValues(t, 410_000, n)
	assert.EqualValues(t, 2, under.writes.Load())
}

func BenchmarkLoopback(b *testing.B) {
	for name, tr := range map[string]transport.Transport{"TCP": transport.TCP(), "TLS": newTLS(b, nil, nodeConfig(testca.New(b, "ca")))} {
		b.Run(name, func(b *testing.B) {
			dialled, accepted, err := meet(b, listen(b, tr, "127.0.0.1:0"), tr)
			require.NoError(b, err)
			go func() {
				for into, err := make([]byte, 1<<20), error(nil); err == nil; {
					_, err = accepted.Read(into)
				}
			}()
			data := make([]byte, 1<<20)
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				_, err := dialled.Write(data)
				require.NoError(b, err)
			}
		})
	}
}
