package zkstore_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/controller/zkstore"
)

func TestAnAddressIsServersAndAChroot(t *testing.T) {
	for address, want := range map[string]zkstore.Config{
		"zk:2181":                    {Servers: []string{"zk:2181"}},
		"zk:2181/":                   {Servers: []string{"zk:2181"}},
		"a:1, [::1]:2/replog/orders": {Servers: []string{"a:1", "[::1]:2"}, Chroot: "/replog/orders"},
	} {
		cfg, err := zkstore.ParseAddress(address)
		require.NoError(t, err, address)
		assert.Equal(t, want, cfg)
	}
}

func TestMalformedAddressesAreRefusedWithoutShowingAPassword(t *testing.T) {
	for _, address := range []string{
		"", "/c", "zk", "zk:", ":2181", "zk:0", "zk:65536", "a:1,,b:2", "zk://a:1", "a:1//", "a:1/c/", "a:1/c/../d", "a:1/a b", "a:1/é",
		"a:1/zookeeper", "a:1/c/replog.store/d", "a:1/" + strings.Repeat("c", 128), "user:secret@a:1", "user:secret/x@a:1",
	} {
		_, err := zkstore.ParseAddress(address)
		require.ErrorIs(t, err, replog.ErrInvalidConfig, address)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestMalformedConfigsAreRefusedWithoutShowingAPassword(t *testing.T) {
	servers := []string{"zk:2181"}
	for _, cfg := range []zkstore.Config{
		{},
		{Servers: []string{"user:secret@zk:2181"}},
		{Servers: servers, Chroot: "relative"},
		{Servers: servers, Username: "user"},
		{Servers: servers, Password: "secret"},
		{Servers: servers, Username: "user:secret", Password: "secret"},
		{Servers: servers, Username: strings.Repeat("u", 129), Password: "secret"},
	} {
		_, err := zkstore.New(cfg)
		require.ErrorIs(t, err, replog.ErrInvalidConfig)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestPrintingShowsNoPassword(t *testing.T) {
	cfg := zkstore.Config{Servers: []string{"zk:2181"}, Username: "user", Password: "secret"}
	store, err := zkstore.New(cfg)
	require.NoError(t, err)
	var out strings.Builder
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "config", cfg)
	fmt.Fprintf(&out, "%v %+v %#v %v %+v %#v", cfg, &cfg, cfg, store, store, store)
	assert.Contains(t, out.String(), "zk:2181")
	assert.NotContains(t, out.String(), "secret")
}
