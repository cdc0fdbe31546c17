package scenarios_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/testca"
	"github.com/replog/replog/log"
	"github.com/replog/replog/transport"
)

// tlsCluster is three voters that require certificates, and let only "CN=app" do anything. Each
// host reads its certificates from files.
type tlsCluster struct {
	t       *testing.T
	dir     string
	network *transport.Network
	nodes   []*replog.Node
}

var tlsHosts = []string{"n1", "n2", "n3", "app", "guest"}

func newTLSCluster(t *testing.T, ca *testca.Cert) *tlsCluster {
	c := &tlsCluster{t: t, dir: t.TempDir(), network: transport.NewNetwork()}
	c.write("ca", ca.PEM())
	for _, host := range tlsHosts {
		c.issue(ca, host, func() {})
	}
	for i, host := range tlsHosts[:3] {
		node, err := replog.Start(t.Context(), replog.Config{
			ID: replog.NodeID(i + 1), Voters: map[replog.NodeID]string{1: "n1:1", 2: "n2:1", 3: "n3:1"},
			Dirs: []string{"data"}, Storage: log.NewMemStorage(), Transport: c.transport(host), Logger: slog.New(slog.DiscardHandler),
			Authorizer: func(_ context.Context, who replog.Principal, _ replog.Operation, _ replog.Resource) bool {
				return who.Name == "CN=app" && who.Certificate.Subject.CommonName == "app"
			},
		})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, node.Close()) })
		c.nodes = append(c.nodes, node)
	}
	return c
}

func (c *tlsCluster) write(name string, text []byte) {
	require.NoError(c.t, os.WriteFile(filepath.Join(c.dir, name), text, 0o600))
}

// issue calls between while the certificate is new and the key is not.
func (c *tlsCluster) issue(ca *testca.Cert, host string, between func()) {
	cert := ca.Issue(host)
	if slices.Contains(tlsHosts[:3], host) {
		cert = ca.Node(host)
	}
	c.write(host+".crt", cert.PEM())
	between()
	c.write(host+".key", cert.KeyPEM())
}

func (c *tlsCluster) transport(host string) transport.Transport {
	tr, err := transport.TLS(transport.TLSConfig{
		CertFile: filepath.Join(c.dir, host+".crt"), KeyFile: filepath.Join(c.dir, host+".key"), CAFile: filepath.Join(c.dir, "ca"),
		RequireClientCert: true, Transport: c.network.Host(host), Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(c.t, err)
	return tr
}

func (c *tlsCluster) dial(tr transport.Transport) (*replog.Client, error) {
	client, err := replog.Dial(c.t.Context(), replog.ClientConfig{Addrs: []string{"n1:1", "n2:1"}, Transport: tr})
	if err == nil {
		c.t.Cleanup(func() { assert.NoError(c.t, client.Close()) })
	}
	return client, err
}

func TestCertificatesAndCAAreRenewedUnderWritesWithNoFailedSend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		oldCA, newCA, ctx := testca.New(t, "old"), testca.New(t, "new"), t.Context()
		c := newTLSCluster(t, oldCA)
		client, err := c.dial(c.transport("app"))
		require.NoError(t, err)
		require.NoError(t, client.CreateTopic(ctx, "orders", replog.TopicConfig{}))
		producer, err := client.NewProducer(replog.ProducerConfig{})
		require.NoError(t, err)
		var sent atomic.Int64
		var stop atomic.Bool
		var writer sync.WaitGroup
		writer.Go(func() {
			for ; !stop.Load(); time.Sleep(100 * time.Millisecond) {
				_, err := producer.Send(ctx, replog.Message{Topic: "orders", Value: fmt.Append(nil, sent.Load())})
				assert.NoError(t, err)
				sent.Add(1)
			}
		})
		reconnect := func() { // so that the files are put to use
			c.network.Reset("", "")
			for goal := sent.Load() + 3; sent.Load() < goal; {
				time.Sleep(100 * time.Millisecond)
			}
		}

		c.write("ca", slices.Concat(oldCA.PEM(), newCA.PEM()))
		for _, host := range tlsHosts[:4] {
			c.issue(newCA, host, reconnect)
		}
		c.write("ca", newCA.PEM())
		reconnect()
		stop.Store(true)
		writer.Wait()

		result, err := client.Fetch(ctx, replog.TopicPartition{Topic: "orders"}, replog.Offset{}, replog.FetchOptions{})
		require.NoError(t, err)
		require.Len(t, result.Records, int(sent.Load()))
		for i, r := range result.Records {
			require.Equal(t, strconv.Itoa(i), string(r.Value))
		}
		start := time.Now()
		_, err = c.dial(c.transport("guest"))
		require.ErrorIs(t, err, transport.ErrHandshake)
		require.ErrorContains(t, err, "unknown certificate authority")
		assert.Less(t, time.Since(start), time.Second)
	})
}

func TestAuthorizerSeesCertificatesAndNotTheNodesOwnClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ctx := newTLSCluster(t, testca.New(t, "ca")), t.Context()
		require.NoError(t, c.nodes[0].Client().CreateTopic(ctx, "orders", replog.TopicConfig{}))
		for _, node := range c.nodes { // two of which do not lead
			producer, err := node.Client().NewProducer(replog.ProducerConfig{})
			require.NoError(t, err)
			_, err = producer.Send(ctx, replog.Message{Topic: "orders"})
			require.NoError(t, err)
		}
		guest, err := c.dial(c.transport("guest"))
		require.NoError(t, err)
		_, err = guest.DescribeTopic(ctx, "orders")
		require.ErrorIs(t, err, replog.ErrNotAuthorized)
		require.ErrorContains(t, err, `"CN=guest" at guest:`)

		_, err = c.dial(c.network.Host("guest"))
		require.ErrorContains(t, err, "the peer speaks TLS and this side does not")
	})
}
