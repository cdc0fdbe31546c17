//go:build unix

package processes_test

import (
	"bufio"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// newDoomedGroup returns a new process group that is killed when the test ends, however it ends.
// Its leader waits for the end of a pipe that only this process writes to.
func newDoomedGroup(t *testing.T) int {
	leader := exec.Command("sh", "-c", "trap '' HUP; read -r line; kill -s KILL 0")
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := leader.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, leader.Start())
	t.Cleanup(func() {
		_ = lifeline.Close()
		_ = leader.Wait() // It has killed itself too.
	})
	return leader.Process.Pid
}

// process is one run of a node.
type process struct {
	cmd           *exec.Cmd
	ready, exited chan struct{}
}

// spawn starts a node in a group, and passes on each line that it logs.
func spawn(t *testing.T, group int, line []string, logged func(string)) *process {
	p := &process{cmd: exec.Command(line[0], line[1:]...), ready: make(chan struct{}), exited: make(chan struct{})}
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	p.cmd.Env = []string{} // A REPLOG_ variable would set a flag.
	stderr, err := p.cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		isReady := sync.OnceFunc(func() { close(p.ready) })
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			if logged(lines.Text()); strings.Contains(lines.Text(), "node is ready") {
				isReady()
			}
		}
		_ = p.cmd.Wait() // ProcessState has the outcome.
	}()
	return p
}
