//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/replog/replog"
	"github.com/replog/replog/transport"
)

const (
	childVariable = "ORDERS_TEST_CHILD"
	patience      = time.Minute
)

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		goleak.VerifyTestMain(m) // It exits.
	}
	go func() { // Standard input ends with the test, however that ends.
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(3)
	}()
	network := inheritedTCP{transport.TCP(), map[string]net.Listener{}}
	for fd := uintptr(3); fd <= 4; fd++ {
		file := os.NewFile(fd, "listener")
		l, err := net.FileListener(file)
		if err != nil {
			panic(err)
		}
		network.listeners[l.Addr().String()], _ = l, file.Close()
	}
	os.Exit(exitCode(os.Args[1:], network))
}

// inheritedTCP listens on sockets that the test opened, so that nothing else can take their ports.
type inheritedTCP struct {
	transport.Transport
	listeners map[string]net.Listener
}

func (n inheritedTCP) Listen(addr string) (net.Listener, error) {
	if l := n.listeners[addr]; l != nil {
		return l, nil
	}
	return nil, fmt.Errorf("the test opened no socket at %s", addr)
}

type process struct {
	*exec.Cmd
	url    string
	client *http.Client
}

func openSocket(t *testing.T) (socket *os.File, addr string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	socket, err = l.(*net.TCPListener).File()
	require.NoError(t, err)
	require.NoError(t, l.Close())
	return socket, l.Addr().String()
}

func startProcesses(t *testing.T) (processes [3]process) {
	var sockets [3]*os.File
	var voters []string
	for i := range sockets {
		var addr string
		sockets[i], addr = openSocket(t)
		voters = append(voters, fmt.Sprintf("%d=%s", i+1, addr))
	}
	self, err := os.Executable()
	require.NoError(t, err)
	for i := range processes {
		web, addr := openSocket(t)
		cmd := exec.Command(self, "-id", fmt.Sprint(i+1), "-dir", t.TempDir(), "-voters", strings.Join(voters, ","), "-http", addr)
		cmd.Env, cmd.ExtraFiles, cmd.Stderr = append(os.Environ(), childVariable+"=1"), []*os.File{sockets[i], web}, t.Output()
		_, err := cmd.StdinPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
		_, _ = sockets[i].Close(), web.Close()
		processes[i] = process{cmd, "http://" + addr + "/orders", &http.Client{Transport: &http.Transport{}, Timeout: patience}}
	}
	return processes
}

// place returns the order's ID once it is accepted, placing it again as a 503 asks.
func (p process) place(t *testing.T, number int) string {
	id := fmt.Sprint("order-", number)
	for deadline := time.Now().Add(patience); ; {
		resp, err := p.client.Post(p.url, "application/json", strings.NewReader(strings.Replace(tea, "a1", id, 1)))
		require.NoError(t, err)
		body, _ := io.ReadAll(resp.Body)
		require.NoError(t, resp.Body.Close())
		if resp.StatusCode != http.StatusServiceUnavailable || time.Now().After(deadline) {
			require.Equal(t, http.StatusAccepted, resp.StatusCode, "%s", body)
			return id
		}
	}
}

// get waits until the path has an answer.
func get[T receipt | totals](t *testing.T, p process, path string) (value T) {
	require.Eventually(t, func() bool {
		resp, err := p.client.Get(p.url + path)
		if err != nil {
			return false
		}
		defer func() { _ = resp.Body.Close() }()
		return resp.StatusCode == http.StatusOK && json.NewDecoder(resp.Body).Decode(&value) == nil
	}, patience, 5*time.Millisecond, "GET %s", p.url+path)
	return value
}

func TestEveryAcceptedOrderIsProcessedAfterAKill(t *testing.T) {
	processes := startProcesses(t)
	var accepted []string
	place := func(p process) string {
		accepted = append(accepted, p.place(t, len(accepted)))
		return accepted[len(accepted)-1]
	}
	deadline := time.Now().Add(patience)
	for working := map[replog.NodeID]bool{}; len(working) < len(processes); {
		require.True(t, time.Now().Before(deadline), "only %v got any orders to process", working)
		p := processes[len(accepted)%len(processes)]
		working[get[receipt](t, p, "/"+place(p)).ProcessedBy] = true
	}

	// The victim dies with orders that it accepted, and orders that it has yet to commit.
	victim, survivors := processes[0], processes[1:]
	for range 20 {
		place(victim)
	}
	require.NoError(t, victim.Process.Kill())
	for i := range 30 {
		place(survivors[i%2])
	}

	for _, p := range survivors {
		for _, id := range accepted {
			require.Equal(t, order{ID: id, Item: "tea", Quantity: 2}, get[receipt](t, p, "/"+id).order)
		}
		require.Equal(t, totals{Processed: len(accepted), Cents: len(accepted) * 2 * centsPerItem}, get[totals](t, p, ""))
	}
	require.NoError(t, survivors[0].Process.Signal(syscall.SIGTERM))
	require.NoError(t, survivors[0].Wait())
}
