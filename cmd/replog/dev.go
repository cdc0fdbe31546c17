package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/replog/replog"
)

const devNodes = 3

func parseDevAddr(text string) (netip.AddrPort, error) {
	addr, err := netip.ParseAddrPort(strings.Replace(text, "localhost", "127.0.0.1", 1))
	if err != nil || !addr.Addr().IsLoopback() || addr.Port() == 0 || addr.Port() > math.MaxUint16-devNodes+1 {
		return addr, errors.New("give a loopback address and the first of three ports, such as " + defaultAddr)
	}
	return addr, nil
}

func (a *app) devCommand() *cobra.Command {
	var dir string
	h := hosting{level: slog.LevelError} // Nodes that start and stop together warn of each other.
	first := netip.MustParseAddrPort(defaultAddr)
	cmd := leaf("dev", "Run a cluster of three nodes in this process, for development")
	cmd.Flags().Var(value(&first, "HOST:PORT", parseDevAddr), "addr", "the first node's address; the others take the next ports (default "+defaultAddr+")")
	cmd.Flags().StringVar(&dir, "dir", "", "keep the data in this `DIR` (default a temporary one, removed at the end)")
	h.addFlags(cmd.Flags())
	cmd.Flags().SortFlags = false
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		cluster := devCluster{hosting: h, dir: dir, temporary: dir == ""}
		cluster.cfg.Logger, cluster.cfg.Voters = a.logger(h.level), map[replog.NodeID]string{}
		for i := range uint16(devNodes) {
			cluster.cfg.Voters[replog.NodeID(i+1)] = netip.AddrPortFrom(first.Addr(), first.Port()+i).String()
		}
		if cluster.temporary {
			if cluster.dir, err = os.MkdirTemp("", "replog-dev-"); err != nil {
				return err
			}
			defer func() { err = errors.Join(err, os.RemoveAll(cluster.dir)) }()
		}
		err = cluster.run(cmd.Context(), a)
		return cmp.Or(cluster.stop(), err)
	}
	return untilSignal(cmd)
}

type devCluster struct {
	hosting
	dir       string
	temporary bool
	nodes     []*replog.Node
}

// run returns at a signal, or when a node stops by itself.
func (d *devCluster) run(ctx context.Context, a *app) error {
	monitor, err := startMonitor(d.http, d.cfg.Logger)
	if err != nil {
		return err
	}
	defer monitor.close()
	var addrs []string
	for id := replog.NodeID(1); id <= devNodes; id++ {
		cfg := d.cfg
		cfg.ID, cfg.Dirs = id, []string{filepath.Join(d.dir, fmt.Sprintf("node-%d", id))}
		node, err := replog.Start(ctx, cfg)
		if err != nil {
			return err
		}
		d.nodes, addrs = append(d.nodes, node), append(addrs, node.Addr())
	}
	monitor.watch(d.nodes...)
	for _, node := range d.nodes {
		if err := awaitReady(ctx, node, d.cfg.Logger); err != nil {
			return err
		}
	}
	err = a.print(fields{"addrs": addrs, "dir": d.dir, "temporary": d.temporary}, func(p page) {
		p.linef("Three nodes are ready at %s. Ctrl-C stops them.", strings.Join(addrs, ","))
		if d.temporary {
			p.linef("Their data is in %s, and will be removed; --dir keeps it.", d.dir)
		}
	})
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-d.nodes[0].Done():
	case <-d.nodes[1].Done():
	case <-d.nodes[2].Done():
	}
	return nil
}

// stop hands nothing over, since no node remains to take it.
func (d *devCluster) stop() error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	var stopping sync.WaitGroup
	errs := make([]error, len(d.nodes))
	for i, node := range d.nodes {
		stopping.Go(func() { errs[i] = errors.Join(node.Shutdown(ctx), node.Err()) })
	}
	stopping.Wait()
	return errors.Join(errs...)
}
