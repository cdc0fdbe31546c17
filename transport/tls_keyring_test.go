package transport_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/testca"
	"github.com/replog/replog/transport"
)

func TestBadFilesKeepTheLastGoodOnesAndAreReportedOnce(t *testing.T) {
	var log bytes.Buffer
	ca, dir, host := testca.New(t, "ca"), t.TempDir(), transport.NewNetwork().Host("node")
	cfg := transport.TLSConfig{
		CertFile: filepath.Join(dir, "cert"), KeyFile: filepath.Join(dir, "key"), CAFile: filepath.Join(dir, "ca"),
		ServerName: "127.0.0.1", Logger: slog.New(slog.NewTextHandler(&log, nil)),
	}
	write := func(cert, key, cas []byte) {
		for name, text := range map[string][]byte{cfg.CertFile: cert, cfg.KeyFile: key, cfg.CAFile: cas} {
			require.NoError(t, os.WriteFile(name, text, 0o600))
		}
	}
	first, second, nextCA := ca.Node("first"), ca.Intermediate("sub").Node("second"), testca.New(t, "next")
	unmarked, early := ca.Issue("unmarked"), nextCA.Node("early")
	write(first.PEM(), first.KeyPEM(), ca.PEM())
	l := listen(t, newTLS(t, host, cfg), "node:1")
	client := newTLS(t, host, transport.TLSConfig{CAs: ca.Bundle, Certificate: ca.Issue("client").Get, ServerName: "127.0.0.1"})
	served := func() string {
		dialled, _, err := meet(t, l, client)
		require.NoError(t, err)
		return peerOf(dialled).Subject
	}
	for _, bad := range []struct {
		says           string
		cert, key, cas []byte
	}{
		{"does not match", second.PEM(), first.KeyPEM(), ca.PEM()},
		{"half written", second.PEM()[:len(second.PEM())-50], second.KeyPEM(), ca.PEM()},
		{"key input", second.PEM(), nil, ca.PEM()},
		{"is not a node's", unmarked.PEM(), unmarked.KeyPEM(), ca.PEM()},
		{"unknown authority", early.PEM(), early.KeyPEM(), ca.PEM()},
		{"no PEM certificate", first.PEM(), first.KeyPEM(), nil},
		{"half written", first.PEM(), first.KeyPEM(), slices.Concat(nextCA.PEM(), ca.PEM()[:100])},
	} {
		log.Reset()
		write(bad.cert, bad.key, bad.cas)
		assert.Equal(t, []string{"CN=first", "CN=first"}, []string{served(), served()})
		assert.Equal(t, 1, strings.Count(log.String(), bad.says), "%s in %s", bad.says, &log)
	}
	log.Reset()
	write(second.PEM(), second.KeyPEM(), slices.Concat([]byte("\uFEFF"), bytes.ReplaceAll(ca.PEM(), []byte("\n"), []byte("\r\n"))))
	assert.Equal(t, "CN=second", served())
	assert.Empty(t, log.String())

	write(second.PEM(), nil, nextCA.PEM()) // A bad key does not keep the old CA trusted.
	_, _, err := meet(t, l, client)
	require.ErrorContains(t, err, "unknown certificate authority")
}

func TestCallbackRenewsAnExpiredCertificate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		ca, host := testca.New(t, "ca"), transport.NewNetwork().Host("node")
		get := ca.Node("node").Get
		l := listen(t, newTLS(t, host, transport.TLSConfig{
			CAs: ca.Bundle, Certificate: func() (*tls.Certificate, error) { return get() }, Logger: slog.New(slog.NewTextHandler(&log, nil)),
		}), "node:1")
		client := newTLS(t, host, transport.TLSConfig{CAs: ca.Bundle})
		get = func() (*tls.Certificate, error) { return nil, errors.New("the vault is sealed") }
		_, _, err := meet(t, l, client)
		require.NoError(t, err)
		assert.Contains(t, log.String(), "the vault is sealed")

		time.Sleep(2 * testca.Lifetime)
		_, _, err = meet(t, l, client)
		require.ErrorContains(t, err, "has expired")
		get = ca.Node("node").Get
		_, _, err = meet(t, l, client)
		require.NoError(t, err)
	})
}
