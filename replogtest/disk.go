package replogtest

import (
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/replog/replog"
	"github.com/replog/replog/log"
)

var errDiskFailing = errors.New("input/output error")

// DiskFault says what is wrong with a node's disk.
type DiskFault struct {
	// Dir confines the fault to one of the node's Dirs. Default: all of them.
	Dir string
	// Delay is how long each write and sync takes. A repair or a crash ends the wait.
	Delay time.Duration
	// Full fails every write with log.ErrStorageFull.
	Full bool
	// Failing fails every operation with an I/O error. The node gives up the directory until its
	// next start, and stops if it cannot do without.
	Failing bool
}

// BreakDisk gives a node's disk a fault in place of any earlier one. It lasts, also across restarts,
// until RepairDisk or Wipe.
func (c *Cluster) BreakDisk(id replog.NodeID, fault DiskFault) {
	c.t.Helper()
	m := c.machine(id)
	c.mu.Lock()
	defer c.mu.Unlock()
	m.fault = fault
	c.mount(m, m.storage)
}

// RepairDisk ends a BreakDisk.
func (c *Cluster) RepairDisk(id replog.NodeID) {
	c.t.Helper()
	c.BreakDisk(id, DiskFault{})
}

// FlipBit inverts one bit on a node's disk, behind the back of the node if it runs. The bit is in a
// file whose base name matches pattern, as for path.Match: "*.log" picks records, and "*" anything.
// It returns the file's name, or "" if no such file has any bytes.
func (c *Cluster) FlipBit(id replog.NodeID, pattern string) string {
	c.t.Helper()
	m := c.machine(id)
	c.mu.Lock()
	defer c.mu.Unlock()
	return m.storage.FlipBit(pattern, c.random.Uint64())
}

// Wipe gives a stopped node new, empty disks.
func (c *Cluster) Wipe(id replog.NodeID) {
	c.t.Helper()
	m := c.machine(id)
	if c.isRunning(m) {
		c.t.Fatalf("replogtest: node %d must be stopped before it is wiped", id)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	m.blank, m.fault = true, DiskFault{}
	c.mount(m, log.NewMemStorage())
}

// mount makes storage the machine's disk, subject to its present fault. It needs mu.
func (c *Cluster) mount(m *machine, storage *log.MemStorage) {
	close(m.diskChanged)
	m.storage, m.diskChanged = storage, make(chan struct{})
	storage.Intercept(func(op log.Op, name string) error {
		if c.cfg.BeforeDiskOp != nil {
			c.cfg.BeforeDiskOp(m.id, op, name)
		}
		c.mu.Lock()
		fault, changed, mounted := m.fault, m.diskChanged, m.storage == storage
		c.mu.Unlock()
		if !mounted {
			return nil // The storage itself refuses a process that was killed.
		}
		return fault.strike(op, name, changed)
	})
}

func (f DiskFault) strike(op log.Op, name string, ended <-chan struct{}) error {
	const separator = string(filepath.Separator)
	if f.Dir != "" && !strings.HasPrefix(filepath.Clean(name)+separator, filepath.Clean(f.Dir)+separator) {
		return nil
	}
	if f.Delay > 0 && (op == log.OpWrite || op == log.OpSync || op == log.OpSyncDir) {
		select {
		case <-time.After(f.Delay):
		case <-ended:
		}
	}
	switch {
	case f.Failing:
		return errDiskFailing
	case f.Full && op == log.OpWrite:
		return log.ErrStorageFull
	}
	return nil
}
