// Quickstart runs a three-node cluster on loopback TCP and real directories. It writes a file's
// lines to a replicated topic, stops a leader midway, reads everything back through a group of two
// consumers and verifies it.
//
// Usage:
//
//	quickstart [FILE]
//
// With no FILE it uses a built-in sample. It exits 0 only if every line came back once, in order
// within its partition.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"time"

	"github.com/replog/replog"
)

const (
	topic      = "lines"
	partitions = 4
	// rounds is how many times the writer waits for its acknowledgements.
	rounds = 400
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) (err error) {
	if len(args) > 1 || len(args) == 1 && strings.HasPrefix(args[0], "-") {
		return errors.New("usage: quickstart [FILE]")
	}
	lines := sampleLines()
	if len(args) == 1 {
		if lines, err = readLines(args[0]); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()

	c, err := startCluster(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.close()) }()
	d := demo{cluster: c, lines: lines, out: out}
	d.say("Started 3 nodes on %s.", strings.Join(c.addrs, ", "))
	if d.client, err = replog.Dial(ctx, replog.ClientConfig{Addrs: c.addrs}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.client.Close()) }()
	return d.run(ctx)
}

type demo struct {
	cluster *cluster
	client  *replog.Client
	lines   [][]byte
	out     io.Writer
}

func (d *demo) say(format string, args ...any) { _, _ = fmt.Fprintf(d.out, format+"\n", args...) }

func (d *demo) lineCount() string {
	if len(d.lines) == 1 {
		return "1 line"
	}
	return fmt.Sprint(len(d.lines), " lines")
}

func (d *demo) run(ctx context.Context) error {
	config := replog.TopicConfig{Partitions: partitions, ReplicationFactor: 3, MaxBatchBytes: batchBytesFor(d.lines)}
	if err := d.client.CreateTopic(ctx, topic, config); err != nil {
		return err
	}
	d.say("Created topic %q with 3 replicas, of which 2 must be in sync:", topic)
	info, err := d.describe(ctx)
	if err != nil {
		return err
	}

	victim := info.Partitions[0].Leader
	gap, err := d.write(ctx, victim)
	if err != nil {
		return err
	}
	d.say("Wrote %s, and stopped node %d halfway. Longest gap in writes from then on: %v.",
		d.lineCount(), victim, gap.Round(100*time.Microsecond))
	if _, err := d.describe(ctx); err != nil {
		return err
	}

	if err := d.read(ctx); err != nil {
		return err
	}
	d.say("Read back all %s: each once, and in order within its partition.", d.lineCount())
	return nil
}

func (d *demo) describe(ctx context.Context) (replog.TopicInfo, error) {
	info, err := d.client.DescribeTopic(ctx, topic)
	for _, p := range info.Partitions {
		d.say("  partition %d: leader %d, ISR %v", p.Partition, p.Leader, p.ISR)
	}
	return info, err
}

// write sends every line, keyed by its number, while a node stops. It returns the longest wait for
// a round of acknowledgements since the stop began.
func (d *demo) write(ctx context.Context, victim replog.NodeID) (gap time.Duration, err error) {
	producer, err := d.client.NewProducer(replog.ProducerConfig{})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, producer.Close()) }()

	half, perRound := len(d.lines)/2, len(d.lines)/rounds+1
	send := func(from, to int) (longest time.Duration, err error) {
		for last := time.Now(); from < to && err == nil; last = time.Now() {
			for end := min(from+perRound, to); from < end && err == nil; from++ {
				err = producer.SendAsync(ctx, replog.Message{Topic: topic, Key: []byte(strconv.Itoa(from)), Value: d.lines[from]}, nil)
			}
			err = errors.Join(err, producer.Flush(ctx))
			longest = max(longest, time.Since(last))
		}
		return longest, err
	}
	if _, err := send(0, half); err != nil {
		return 0, err
	}
	stopped := make(chan error, 1)
	go func() { stopped <- d.cluster.nodes[victim].Close() }()
	gap, err = send(half, len(d.lines))
	return gap, errors.Join(err, <-stopped)
}
