// Command replog runs a node, manages a cluster, writes and reads topics, and inspects logs on disk.
// See docs/command.md, or run "replog help".
//
// It owns what the library leaves to a program: flags, the environment, signals and the terminal.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)   // A second signal ends the process at once.
	signal.Ignore(syscall.SIGPIPE) // A closed pipe is then an error of the write.
	a := app{stdin: os.Stdin, stdout: newStream(os.Stdout), stderr: newStream(os.Stderr), getenv: os.Getenv}
	os.Exit(a.run(ctx, os.Args[1:]))
}
