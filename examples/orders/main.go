// Orders is an HTTP service that runs as three processes and needs nothing else: each embeds a
// node. Any process takes an order, and answers once it is replicated. The three share the work of
// processing orders as a consumer group, and each of them can show every receipt.
//
// Start each in a terminal of its own. The first time, they wait until all three are up:
//
//	go run ./examples/orders -id 1
//	go run ./examples/orders -id 2
//	go run ./examples/orders -id 3
//
// Place an order with one, and ask another for its receipt and for the totals:
//
//	curl -d '{"id": "a1", "item": "tea", "quantity": 2}' 127.0.0.1:8081/orders
//	curl 127.0.0.1:8082/orders/a1
//	curl 127.0.0.1:8083/orders
//
// Kill any one, and the other two carry on with every order that was accepted. Ctrl-C or SIGTERM
// first hands a process's work over. The data stays in ./orders-data.
//
// To run on three machines, give each the same -voters and its own -http. Neither port has any
// authentication, so keep them on a private network.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/replog/replog"
	"github.com/replog/replog/transport"
)

func main() { os.Exit(exitCode(os.Args[1:], transport.TCP())) }

func exitCode(args []string, network transport.Transport) int {
	opts, err := parseOptions(args, os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		return 2
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, opts, network); err != nil {
		fmt.Fprintln(os.Stderr, "orders:", err)
		return 1
	}
	return 0
}

// run returns nil if ctx ended and everything then stopped cleanly.
func run(ctx context.Context, opts options, network transport.Transport) (err error) {
	listener, err := network.Listen(opts.http)
	if err != nil {
		return fmt.Errorf("-http: %w", err)
	}
	defer func() { _ = listener.Close() }() // The server closes it, if that starts.

	node, err := replog.Start(ctx, replog.Config{ID: opts.id, Dirs: []string{opts.dir}, Voters: opts.voters, Transport: network})
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer func() { err = errors.Join(err, node.Close()) }() // also closes the producer and consumers

	slog.Info("waiting for the other nodes", "node", opts.id, "addr", node.Addr())
	if err := node.Ready(ctx); err != nil {
		return unlessStopped(ctx, err)
	}
	shop, err := openShop(ctx, node)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	slog.Info("taking orders", "url", fmt.Sprintf("http://%s/orders", listener.Addr()))

	tasks, running := errgroup.WithContext(ctx)
	tasks.Go(func() error { return serve(running, listener, shop.routes()) })
	tasks.Go(func() error { return unlessStopped(running, shop.processOrders(running)) })
	tasks.Go(func() error { return unlessStopped(running, shop.followReceipts(running)) })
	tasks.Go(func() error {
		select {
		case <-node.Done():
			return node.Err()
		case <-running.Done():
			return nil
		}
	})
	return tasks.Wait()
}

// unlessStopped drops an error that only says that ctx has ended.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

// serve answers requests until ctx ends, and then lets those that have begun finish.
func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadTimeout: requestTimeout, WriteTimeout: 3 * requestTimeout, IdleTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), server.WriteTimeout)
	defer cancel()
	return server.Shutdown(grace)
}
