package kafkaclients_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/ext/kafka"
	"github.com/replog/replog/internal/testca"
	"github.com/replog/replog/replogtest"
)

const user, password = "alice", "open,sesame=1"

// guarded returns a node that serves only the named caller, with no listener yet.
func guarded(t *testing.T, c client, name string) *fixture {
	f := newCluster(t, c, replogtest.Config{Nodes: 1, Configure: func(cfg *replog.Config) {
		cfg.Authorizer = func(_ context.Context, who replog.Principal, _ replog.Operation, _ replog.Resource) bool {
			return who.Name == name
		}
	}})
	f.native = f.Node(1).Client()
	return f
}

// useTLS sets the client up, with a certificate if it is mutual, and returns the server's side.
func (f *fixture) useTLS(mutual bool) *tls.Config {
	save := func(pem []byte) string {
		file := filepath.Join(f.t.TempDir(), "file.pem")
		require.NoError(f.t, os.WriteFile(file, pem, 0o600))
		return file
	}
	ca, roots, s := testca.New(f.t, "ca"), x509.NewCertPool(), &f.settings
	roots.AddCert(ca.Leaf)
	server := &tls.Config{Certificates: []tls.Certificate{ca.Issue("node1").Certificate}}
	s.tls, s.caFile = &tls.Config{RootCAs: roots, ServerName: "node1"}, save(ca.PEM())
	if mutual {
		cert := ca.Issue(user)
		s.tls.Certificates, s.certFile, s.keyFile = []tls.Certificate{cert.Certificate}, save(cert.PEM()), save(cert.KeyPEM())
		server.ClientCAs, server.ClientAuth = roots, tls.RequireAndVerifyClientCert
	}
	return server
}

func TestIsKnownByItsCertificate(t *testing.T) {
	eachClient(t, func(t *testing.T, c client) {
		f := guarded(t, c, "CN="+user)
		server := f.useTLS(true)
		f.listen(func(cfg *kafka.Config) { cfg.TLS = server })
		f.createTopic()
		f.expect(f.produce(), f.join(c))
	})
}

func TestIsKnownByItsPassword(t *testing.T) {
	eachClient(t, func(t *testing.T, c client) {
		for mechanism, secure := range map[string]bool{"PLAIN": true, "SCRAM-SHA-256": false, "SCRAM-SHA-512": true} {
			t.Run(mechanism, func(t *testing.T) {
				f := guarded(t, c, user)
				var server *tls.Config
				if secure {
					server = f.useTLS(false)
				}
				f.listen(func(cfg *kafka.Config) {
					cfg.TLS = server
					cfg.Password = func(_ context.Context, u, p string) (bool, error) { return u == user && p == password, nil }
					cfg.Credential = func(_ context.Context, _ string, m kafka.Mechanism) (*kafka.Credential, error) {
						return kafka.NewCredential(m, password)
					}
				})
				f.createTopic()
				f.settings.mechanism, f.settings.user, f.settings.password = mechanism, user, "wrong"
				err := c.produce(f.ctx, f.settings, f.newRecords())
				require.Error(t, err)
				assert.Regexp(t, "(?i)authentication|NoBrokersAvailable", err.Error()) // The latter is kafka-python's.
				assert.Empty(t, f.allStored())

				f.settings.password = password
				f.expect(f.produce(), f.join(c))
			})
		}
	})
}
