package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog/internal/testca"
)

// kafkaMetadata asks as a Kafka client does, with TLS unless secure is nil.
func kafkaMetadata(addr string, secure *tls.Config) (brokers, topics []string, err error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = conn.Close() }()
	if _ = conn.SetDeadline(time.Now().Add(patience)); secure != nil {
		conn = tls.Client(conn, secure)
	}
	if _, err := conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.MetadataRequest{}, 1)); err != nil {
		return nil, nil, err
	}
	var header struct{ Size, Correlation int32 }
	if err := binary.Read(conn, binary.BigEndian, &header); err != nil {
		return nil, nil, err
	}
	var resp kmsg.MetadataResponse
	body, err := io.ReadAll(io.LimitReader(conn, int64(header.Size)-4))
	if err == nil {
		err = resp.ReadFrom(body)
	}
	for _, b := range resp.Brokers {
		brokers = append(brokers, fmt.Sprintf("%s:%d", b.Host, b.Port))
	}
	for _, topic := range resp.Topics {
		topics = append(topics, *topic.Topic)
	}
	return brokers, topics, err
}

func TestServeAdvertisesItsKafkaListenerAndClosesIt(t *testing.T) {
	addrs := freeAddrs(t, 3)
	sh, listening, advertised := newShell(t, addrs[0]), addrs[1], addrs[2]
	assert.Contains(t, sh.fails(exitUsage, "serve --kafka-advertise-addr", advertised, "--dir", t.TempDir()), "needs --kafka")
	serve := sh.start("serve --kafka", listening, "--kafka-advertise-addr", advertised, "--dir", t.TempDir())
	serve.stderr.await(t, "node is ready")
	sh.ok("topic create a")
	brokers, topics, err := kafkaMetadata(listening, nil)
	require.NoError(t, err)
	assert.Equal(t, []string{advertised}, brokers)
	assert.Equal(t, []string{"a"}, topics)
	assert.Contains(t, offlineShell(t).fails(exitFailed, "serve --kafka", listening, "--dir", t.TempDir()), "listening for Kafka clients")

	serve.signal()
	require.Zero(t, serve.wait())
	sh.start("serve --kafka", listening, "--dir", t.TempDir()).stderr.await(t, "node is ready")
}

func TestServeGivesKafkaClientsTheSameTLS(t *testing.T) {
	addrs, ca := freeAddrs(t, 2), testca.New(t, "ca")
	sh, node := newShell(t, addrs[0]), ca.Node("node")
	for name, content := range map[string][]byte{"CA": ca.PEM(), "CERT": node.PEM(), "KEY": node.KeyPEM()} {
		file := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.WriteFile(file, content, 0o600))
		sh = sh.with("REPLOG_TLS_"+name, file)
	}
	sh.start("serve --tls-require-client-cert --kafka", addrs[1], "--dir", t.TempDir()).stderr.await(t, "node is ready")

	roots := x509.NewCertPool()
	roots.AddCert(ca.Leaf)
	brokers, _, err := kafkaMetadata(addrs[1], &tls.Config{RootCAs: roots, ServerName: "node", Certificates: []tls.Certificate{ca.Issue("client").Certificate}})
	require.NoError(t, err)
	assert.Equal(t, addrs[1:], brokers)
	_, _, err = kafkaMetadata(addrs[1], &tls.Config{RootCAs: roots, ServerName: "node"})
	assert.ErrorContains(t, err, "certificate required")
	_, _, err = kafkaMetadata(addrs[1], nil)
	assert.Error(t, err)
}

func TestDevIsReadyForKafkaClientsWhenItSaysSo(t *testing.T) {
	addrs := freeAddrs(t, 2*devNodes)
	for _, flags := range [][]string{{"--kafka", addrs[devNodes]}, nil} { // Without the flag, --addr makes it take free ports.
		dev := newShell(t, addrs[0]).start("dev --json", flags...)
		dev.stdout.await(t, "}")
		var ready struct {
			Kafka []string `json:"kafka_addrs"`
		}
		require.NoError(t, json.Unmarshal([]byte(dev.stdout.String()), &ready))
		require.Len(t, ready.Kafka, devNodes)
		assert.Equal(t, flags != nil, slices.Equal(addrs[devNodes:], ready.Kafka))
		for _, addr := range ready.Kafka {
			brokers, _, err := kafkaMetadata(addr, nil)
			require.NoError(t, err)
			assert.Equal(t, ready.Kafka, brokers)
		}
		dev.signal()
		require.Zero(t, dev.wait())
	}
}
