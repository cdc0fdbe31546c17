// Package zktest runs a real ZooKeeper server for a test, and a proxy that disturbs the way to it.
// It knows nothing of what is stored there.
package zktest

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The bounds that a Server puts on session timeouts.
const (
	MinSessionTimeout = 500 * time.Millisecond
	MaxSessionTimeout = 30 * time.Second
)

const (
	// debianJar names the jars that it needs in its manifest. The other one makes it log.
	debianJar    = "/usr/share/java/zookeeper.jar"
	debianLogger = "/usr/share/java/slf4j-simple.jar"
	startTimeout = time.Minute
)

// Server is one ZooKeeper process on the loopback interface.
type Server struct {
	t         testing.TB
	dir, addr string
	classpath string
	process   *os.Process
	exited    chan struct{}
}

// Start runs a server until the test ends. It takes Debian's jars, or those in ZOOKEEPER_CLASSPATH.
// Without them or Java it skips the test, or fails it if CI is "true".
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{t: t, dir: t.TempDir(), classpath: findClasspath(t)}
	t.Cleanup(s.Kill)
	var err error
	for range 3 { // Another test may take the port before the server does.
		l := listen(t)
		s.addr = l.Addr().String()
		require.NoError(t, l.Close())
		if err = s.launch(); err == nil {
			break
		}
	}
	require.NoError(t, err)
	return s
}

func findClasspath(t testing.TB) string {
	t.Helper()
	classpath := os.Getenv("ZOOKEEPER_CLASSPATH")
	_, err := exec.LookPath("java")
	if err == nil && classpath == "" {
		_, err = os.Stat(debianJar)
	}
	if err != nil {
		stop := t.Skipf
		if os.Getenv("CI") == "true" {
			stop = t.Fatalf
		}
		stop("this test needs ZooKeeper and Java (%v): run `apt-get install libzookeeper-java default-jre-headless`, "+
			"or set ZOOKEEPER_CLASSPATH to a release's lib/*", err)
	}
	return cmp.Or(classpath, debianJar+":"+debianLogger)
}

func listen(t testing.TB) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return l
}

// Addr returns the server's HOST:PORT, which stays the same through a restart.
func (s *Server) Addr() string { return s.addr }

// Kill ends the process without warning, if it is running.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Kill() // It may have exited.
		<-s.exited
		s.process = nil
	}
}

// Restart kills the server if it is running, and starts it again on the same data.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	require.NoError(s.t, s.launch())
}

func (s *Server) launch() error {
	host, port, _ := net.SplitHostPort(s.addr)
	// Syncs are off: what was written outlives a killed process without them.
	config := fmt.Appendf(nil, "dataDir=%s\nclientPortAddress=%s\nclientPort=%s\nminSessionTimeout=%d\nmaxSessionTimeout=%d\n"+
		"tickTime=100\nmaxClientCnxns=0\nadmin.enableServer=false\n4lw.commands.whitelist=conf\nforceSync=no\npreAllocSize=1024\n",
		filepath.ToSlash(filepath.Join(s.dir, "data")), host, port, MinSessionTimeout.Milliseconds(), MaxSessionTimeout.Milliseconds())
	configFile, logFile := filepath.Join(s.dir, "zoo.cfg"), filepath.Join(s.dir, "log")
	require.NoError(s.t, os.WriteFile(configFile, config, 0o600))
	output, err := os.Create(logFile)
	require.NoError(s.t, err)
	defer func() { _ = output.Close() }()

	cmd := exec.Command("java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-Dzookeeper.jmx.log4j.disable=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", s.classpath, "org.apache.zookeeper.server.ZooKeeperServerMain", configFile)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = output, output, dieWithParent()
	require.NoError(s.t, cmd.Start())
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // It is always killed.
		close(exited)
	}()
	if !s.awaitServing() {
		s.Kill()
		said, _ := os.ReadFile(logFile)
		return fmt.Errorf("ZooKeeper did not start on %s:\n%s", s.addr, said)
	}
	return nil
}

func (s *Server) awaitServing() bool {
	deadline := time.After(startTimeout)
	for !s.serving() {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-s.exited:
			return false
		case <-deadline:
			return false
		}
	}
	return true
}

// serving asks for the configuration, which a server gives only once it takes sessions.
func (s *Server) serving() bool {
	conn, err := net.DialTimeout("tcp", s.addr, time.Second)
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write([]byte("conf"))
	answer, _ := io.ReadAll(conn)
	return bytes.Contains(answer, []byte(s.dir))
}
