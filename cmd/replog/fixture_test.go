package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
)

const patience = 30 * time.Second

// capture is output that can be read while it is written.
type capture struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (c *capture) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.buf.Write(p)
}

func (c *capture) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.buf.String()
}

func (c *capture) await(t *testing.T, text string) {
	t.Helper()
	for deadline := time.Now().Add(patience); !strings.Contains(c.String(), text); time.Sleep(2 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "no %q in %q", text, c)
	}
}

// shell runs the command in this process. Its environment always has an address, so that no test
// dials the default one.
type shell struct {
	t        *testing.T
	env      map[string]string
	stdin    io.Reader
	stdout   io.Writer // instead of the job's capture
	terminal bool
}

func newShell(t *testing.T, addr string) shell {
	require.NotEmpty(t, addr)
	return shell{t: t, env: map[string]string{"REPLOG_ADDR": addr}, stdin: strings.NewReader("")}
}

// offlineShell is for commands that reach no node.
func offlineShell(t *testing.T) shell { return newShell(t, freeAddrs(t, 1)[0]) }

func (s shell) with(name, value string) shell {
	s.env = maps.Clone(s.env)
	s.env[name] = value
	return s
}

func (s shell) feeding(input string) shell {
	s.stdin = strings.NewReader(input)
	return s
}

func (s shell) onTerminal() shell {
	s.terminal = true
	return s
}

type job struct {
	stdout, stderr capture
	signal         context.CancelFunc
	done           chan struct{}
	status         int
}

func (j *job) wait() int {
	<-j.done
	return j.status
}

// start splits line at spaces, and passes more as it is.
func (s shell) start(line string, more ...string) *job {
	ctx, cancel := context.WithCancel(context.Background())
	watchdog := time.AfterFunc(patience, func() {
		s.t.Errorf("%s is still running", line)
		cancel()
	})
	j := &job{signal: cancel, done: make(chan struct{})}
	a := app{stdin: s.stdin, stdout: stream{Writer: &j.stdout}, stderr: stream{Writer: &j.stderr}, getenv: func(name string) string { return s.env[name] }}
	if s.stdout != nil {
		a.stdout.Writer = s.stdout
	}
	if s.terminal {
		a.stdout.columns = func() int { return 100 }
		a.stderr.columns = a.stdout.columns
	}
	go func() {
		defer close(j.done)
		defer watchdog.Stop()
		j.status = a.run(ctx, append(strings.Fields(line), more...))
	}()
	s.t.Cleanup(func() { cancel(); j.wait() })
	return j
}

// ok returns the output of a command that must succeed.
func (s shell) ok(line string, more ...string) string {
	s.t.Helper()
	j := s.start(line, more...)
	require.Zero(s.t, j.wait(), "%s: %s", line, &j.stderr)
	return j.stdout.String()
}

// fails returns the complaint of a command that must end with the given status.
func (s shell) fails(status int, line string, more ...string) string {
	s.t.Helper()
	j := s.start(line, more...)
	require.Equal(s.t, status, j.wait(), "%s: %s%s", line, &j.stdout, &j.stderr)
	return j.stderr.String()
}

func decoded[T any](s shell, line string, more ...string) (v T) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.ok(line+" --json", more...)), &v))
	return v
}

func startNode(t *testing.T, cfg replog.Config) *replog.Node {
	if cfg.Dirs == nil {
		cfg.Dirs = []string{t.TempDir()}
	}
	cfg.Addr, cfg.Logger = "127.0.0.1:0", slog.New(slog.DiscardHandler)
	node, err := replog.Start(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = kill(node) })
	require.NoError(t, node.Ready(t.Context()))
	return node
}

// kill stops a node without a handover.
func kill(node *replog.Node) error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return node.Shutdown(ctx)
}

// loneNode returns a shell for a new cluster of one.
func loneNode(t *testing.T) shell { return newShell(t, startNode(t, replog.Config{}).Addr()) }

// growingCluster returns a shell for n nodes, of which only the first votes.
func growingCluster(t *testing.T, n int) (shell, []*replog.Node) {
	nodes := []*replog.Node{startNode(t, replog.Config{})}
	for id := 2; id <= n; id++ {
		nodes = append(nodes, startNode(t, replog.Config{ID: replog.NodeID(id), Voters: map[replog.NodeID]string{1: nodes[0].Addr()}}))
	}
	return newShell(t, nodes[0].Addr()), nodes
}
