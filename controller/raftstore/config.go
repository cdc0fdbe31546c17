package raftstore

import (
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
	// ID is this node. A node that is not in Voters, or has ID 0, uses the quorum remotely: it
	// stores nothing and does not listen.
	ID replica.NodeID
	// Voters gives each voter's address. The IDs are fixed when the cluster forms, and a voter
	// that lists others is refused. The addresses are resolved at each dial and may change between
	// runs. A lone voter's may be empty.
	Voters map[replica.NodeID]string
	// Addr is where a voter listens. The default is its entry in Voters. If that is empty too,
	// there is no listener.
	Addr string
	// Transport defaults to TCP.
	Transport transport.Transport
	// Storage defaults to the operating system's files.
	Storage log.Storage
	// Dir is a directory that a voter has to itself. It is made if missing. The caller must keep
	// other processes out of it, as Storage.Lock on a parent does.
	Dir string
	// Logger defaults to one that discards.
	Logger *slog.Logger
}

func (c Config) withDefaults() Config {
	c.Voters = maps.Clone(c.Voters)
	if c.Addr == "" {
		c.Addr = c.Voters[c.ID]
	}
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
	if c.isVoter() && c.Dir == "" {
		return fmt.Errorf("%w: voter %d needs a directory", errcode.ErrInvalidConfig, c.ID)
	}
	return nil
}

func (c Config) isVoter() bool {
	_, ok := c.Voters[c.ID]
	return ok
}

func (c Config) voterIDs() []replica.NodeID { return slices.Sorted(maps.Keys(c.Voters)) }
