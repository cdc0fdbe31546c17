package raftstore

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
	"github.com/replog/replog/transport"
)

// Config describes one node's part in the quorum.
type Config struct {
	// ID is this node. With ID 0, or outside Voters and without both Addr and Dir, it can only use
	// the quorum remotely: it stores nothing and does not listen.
	ID replica.NodeID
	// Voters are the nodes that found the quorum, and where to look for it. Once it exists its log
	// says who votes. These addresses win over those in the log, are resolved at each dial and may
	// change between runs. A lone voter's may be empty.
	Voters map[replica.NodeID]string
	// Addr is where the node listens. The default is its entry in Voters. If that is empty too,
	// there is no listener.
	Addr string
	// AdvertiseAddr is where the node is reached by those whose Voters do not list it. The default
	// is its entry in Voters, else Addr.
	AdvertiseAddr string
	// Transport defaults to TCP.
	Transport transport.Transport
	// Storage defaults to the operating system's files.
	Storage log.Storage
	// Dir is a directory that the store has to itself. It is made if missing. The caller must keep
	// other processes out of it, as Storage.Lock on a parent does.
	Dir string
	// Logger defaults to one that discards.
	Logger *slog.Logger
}

func (c Config) withDefaults() Config {
	c.Voters = maps.Clone(c.Voters)
	c.Addr = cmp.Or(c.Addr, c.Voters[c.ID])
	c.AdvertiseAddr = cmp.Or(c.AdvertiseAddr, c.Voters[c.ID], c.Addr)
	if c.Transport == nil {
		c.Transport = transport.TCP()
	}
	if c.Storage == nil {
		c.Storage = log.Disk()
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	return c
}

func (c Config) validate() error {
	if len(c.Voters) == 0 {
		return fmt.Errorf("%w: the metadata quorum needs at least one voter", errcode.ErrInvalidConfig)
	}
	for _, id := range c.voterIDs() {
		if id < 1 {
			return fmt.Errorf("%w: voter ID %d: IDs start at 1", errcode.ErrInvalidConfig, id)
		}
		if c.Voters[id] == "" && (len(c.Voters) > 1 || id != c.ID) {
			return fmt.Errorf("%w: voter %d has no address", errcode.ErrInvalidConfig, id)
		}
	}
	if c.lists(c.ID) && c.Dir == "" {
		return fmt.Errorf("%w: voter %d needs a directory", errcode.ErrInvalidConfig, c.ID)
	}
	return nil
}

func (c Config) lists(node replica.NodeID) bool {
	_, ok := c.Voters[node]
	return ok
}

// mayVote reports whether the node has what a voter needs.
func (c Config) mayVote() bool { return c.lists(c.ID) || c.ID > 0 && c.Addr != "" && c.Dir != "" }

func (c Config) voterIDs() []replica.NodeID { return slices.Sorted(maps.Keys(c.Voters)) }
