package kafka_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog/ext/kafka"
	"github.com/replog/replog/internal/testca"
	"github.com/replog/replog/replogtest"
	"github.com/replog/replog/transport"
)

func TestTLSNamesTheCallerByItsVerifiedCertificate(t *testing.T) {
	for _, way := range []string{"tls.Config", "transport.TLS"} {
		t.Run(way, func(t *testing.T) {
			setup{nodes: 1, node: only("CN=alice")}.run(t, func(t *testing.T, f *fixture) {
				ca, roots := testca.New(t, "ca"), x509.NewCertPool()
				roots.AddCert(ca.Leaf)
				own := ca.Node("node1")
				plain := f.kafka
				f.kafka = f.ServeKafka(replogtest.KafkaConfig{Configure: func(cfg *kafka.Config) {
					if way == "tls.Config" {
						cfg.TLS = &tls.Config{Certificates: []tls.Certificate{own.Certificate}, ClientCAs: roots, ClientAuth: tls.VerifyClientCertIfGiven}
						return
					}
					var err error
					cfg.Transport, err = transport.TLS(transport.TLSConfig{Certificate: own.Get, CAs: ca.Bundle, Transport: cfg.Transport})
					require.NoError(t, err)
				}})
				showing := func(cert tls.Certificate) *client {
					return newClient(t, tls.Client(f.dial(1), &tls.Config{
						ServerName: "node1", RootCAs: roots,
						GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil },
					}))
				}
				c := showing(ca.Issue("alice").Certificate)
				c.must(produce("orders", 0, batchOf("a")))
				showing(ca.Issue("bob").Certificate).expect("TOPIC_AUTHORIZATION_FAILED", metadata("orders"))
				showing(tls.Certificate{}).expect("TOPIC_AUTHORIZATION_FAILED", metadata("orders"))

				forged := showing(testca.New(t, "ca").Issue("alice").Certificate)
				_, _ = forged.Write(frameOf(newest(metadata("orders")), 1))
				assert.True(t, forged.endsWithin(time.Second))

				unencrypted := f.dial(1)
				unencrypted.send(&kmsg.ApiVersionsRequest{})
				said, _ := io.ReadAll(unencrypted)
				assert.Less(t, len(said), 10, "at most an alert")
				assert.True(t, f.dial(1).endsWithin(31*time.Second), "one that never shakes hands")
				assert.Equal(t, []int64{0}, bases(t, c.fetched(fetch("orders", 0, 0)).RecordBatches))

				f.kafka = plain
				start := time.Now()
				assert.Error(t, tls.Client(f.dial(1), &tls.Config{ServerName: "node1"}).HandshakeContext(t.Context()))
				assert.Zero(t, time.Since(start), "a plain listener turns TLS away at once")
			})
		})
	}
}
