package zkstore_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/controller/zkstore"
	"github.com/replog/replog/internal/zktest"
)

const (
	patience = time.Minute
	// longTimeout is for sessions that are not meant to expire.
	longTimeout = 20 * time.Second
)

// site is a test's own chroot, in a server that it shares.
type site struct {
	*testing.T
	ctx    context.Context
	server *zktest.Server
	cfg    zkstore.Config
	log    *logBuffer
}

func newSite(t *testing.T, server *zktest.Server) *site {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
	t.Cleanup(cancel)
	s := &site{T: t, ctx: ctx, server: server, log: new(logBuffer)}
	s.cfg = zkstore.Config{
		Servers: []string{server.Addr()}, Chroot: "/" + rand.Text() + "/cluster", Username: "replog", Password: "pass:" + rand.Text(),
		Logger: slog.New(slog.NewTextHandler(s.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	password := s.cfg.Password
	t.Cleanup(func() { require.NotContains(t, s.log.String(), password) })
	return s
}

func (s *site) store(cfg zkstore.Config) *zkstore.Store {
	store, err := zkstore.New(cfg)
	require.NoError(s, err)
	return store
}

func (s *site) session(cfg zkstore.Config, timeout time.Duration) controller.Session {
	se, err := s.store(cfg).NewSession(s.ctx, timeout)
	require.NoError(s, err)
	s.Cleanup(func() { _ = se.Close(s.ctx) })
	return se
}

func (s *site) direct() controller.Session { return s.session(s.cfg, longTimeout) }

func (s *site) proxied() (zkstore.Config, *zktest.Proxy) {
	cfg, proxy := s.cfg, s.server.NewProxy(s)
	cfg.Servers = []string{proxy.Addr()}
	return cfg, proxy
}

// operator is a plain ZooKeeper client without credentials.
func (s *site) operator() *zk.Conn {
	conn, _, err := zk.Connect(s.cfg.Servers, longTimeout, zk.WithLogger(slog.NewLogLogger(slog.DiscardHandler, slog.LevelInfo)))
	require.NoError(s, err)
	s.Cleanup(conn.Close)
	return conn
}

func (s *site) txn(se controller.Session, ops ...controller.Op) int64 {
	s.Helper()
	version, err := se.Txn(s.ctx, ops...)
	require.NoError(s, err)
	return version
}

func (s *site) get(se controller.Session, key string) controller.Entry {
	s.Helper()
	entry, err := se.Get(s.ctx, key)
	require.NoError(s, err)
	return entry
}

func (s *site) await(what string, holds func() bool) {
	s.Helper()
	for !holds() {
		require.NoError(s, s.ctx.Err(), "waited in vain for %s", what)
		time.Sleep(5 * time.Millisecond)
	}
}

// hold starts a transaction, and returns when the proxy has its write in hand, all reading done.
// The write is known by the value "held". finish lets it go on, and returns the outcome.
func (s *site) hold(proxy *zktest.Proxy, se controller.Session, ops ...controller.Op) (finish func() error) {
	arrived, released, outcome := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	release := sync.OnceFunc(func() { close(released) })
	s.Cleanup(release)
	proxy.Intercept(func(request []byte) {
		if bytes.Contains(request, []byte("held")) {
			proxy.Intercept(nil)
			close(arrived)
			<-released
		}
	})
	go func() {
		_, err := se.Txn(s.ctx, ops...)
		outcome <- err
	}()
	select {
	case <-arrived:
	case err := <-outcome:
		require.FailNow(s, "the transaction ended without writing", "%v", err)
	}
	return func() error {
		release()
		return <-outcome
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func put(key, value string) controller.Op {
	return controller.Op{Kind: controller.OpPut, Key: key, Value: []byte(value)}
}

func putEphemeral(key, value string) controller.Op {
	return controller.Op{Kind: controller.OpPutEphemeral, Key: key, Value: []byte(value)}
}

func remove(key string) controller.Op { return controller.Op{Kind: controller.OpDelete, Key: key} }

func expect(key string, version int64) controller.Op {
	return controller.Op{Kind: controller.OpCheck, Key: key, Version: version}
}
