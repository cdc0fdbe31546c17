package transport_test

import (
	"testing"

	"github.com/replog/replog/transport"
	"github.com/replog/replog/transport/transporttest"
)

func TestTCPConforms(t *testing.T) {
	transporttest.TestTransport(t, func(*testing.T) (transport.Transport, string) {
		return transport.TCP(), "127.0.0.1:0"
	})
}

func TestNetworkConforms(t *testing.T) {
	transporttest.TestTransport(t, func(*testing.T) (transport.Transport, string) {
		return transport.NewNetwork().Host("a"), "a:0"
	})
}
