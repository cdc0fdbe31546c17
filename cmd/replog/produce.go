package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/replog/replog"
)

const (
	defaultDeliveryTimeout = 30 * time.Second
	// produceBufferBytes is small, because each record that waits also costs a callback.
	produceBufferBytes = 16 << 20
)

// produceJob is one run of produce.
type produceJob struct {
	config                     replog.ProducerConfig
	template                   replog.Message
	separator                  []byte
	raw, skipEmpty, tombstones bool

	mu          sync.Mutex
	tally       tally
	failure     error // of the first line that failed
	failureLine int
}

// tally counts the outcomes of the records that were sent.
type tally struct {
	Acknowledged int64 `json:"acknowledged"`
	Failed       int64 `json:"failed"`
	Unknown      int64 `json:"unknown"`
}

func (a *app) produceCommand() *cobra.Command {
	var (
		job       produceJob
		separator string
		headers   []string
	)
	cmd := leaf("produce TOPIC [FILE]", "Write each line of the input as a record")
	cmd.Long = `Write each line of FILE, or of standard input, as a record. The exit status is 0 only if all were
acknowledged. It stops at the first line that fails.

Lines may end in LF or CRLF. A byte-order mark is dropped, and UTF-16 that has one is sent as UTF-8.`
	flags := cmd.Flags()
	flags.StringVar(&separator, "key-separator", "", `the text between each line's key and its value; \t is a tab`)
	flags.BoolVar(&job.raw, "raw", false, "split at LF and change no byte")
	flags.BoolVar(&job.skipEmpty, "skip-empty", false, "send no record for an empty line")
	flags.BoolVar(&job.tombstones, "tombstones", false, "send an empty value as null, which deletes its key from a compacted topic")
	flags.StringArrayVar(&headers, "header", nil, "a `KEY=VALUE` header for every record; may be repeated")
	flags.Var(value(&job.template.Partition, "N", pointerTo(parsePartition)), "partition", "send all to this partition (default by key, else round robin)")
	flags.Var(value(&job.config.Acks, "WHO", oneOf(map[string]replog.Acks{"all": replog.AcksAll, "leader": replog.AcksLeader})), "acks", "who must have a record: all or leader (default all)")
	flags.Var(value(&job.config.Compression, "CODEC", oneOf(map[string]replog.Compression{
		"none": replog.NoCompression, "gzip": replog.Gzip, "snappy": replog.Snappy, "lz4": replog.LZ4, "zstd": replog.Zstd,
	})), "compression", "none, gzip, snappy, lz4 or zstd (default none)")
	flags.Var(value(&job.config.DeliveryTimeout, "TIME", parseDuration), "delivery-timeout", "how long a record is retried (default --timeout if that is given, else 30s)")

	return a.connected(cmd, func(ctx context.Context, c connection, args []string) error {
		job.template.Topic, job.separator = args[0], parseSeparator(separator)
		for _, header := range headers {
			key, text, found := strings.Cut(header, "=")
			if !found {
				return usagef("--header %q is not KEY=VALUE", header)
			}
			job.template.Headers = append(job.template.Headers, replog.Header{Key: key, Value: []byte(text)})
		}
		if flags.Changed("timeout") {
			job.config.DeliveryTimeout = cmp.Or(job.config.DeliveryTimeout, c.timeout)
		}
		job.config.DeliveryTimeout, job.config.BufferBytes = cmp.Or(job.config.DeliveryTimeout, defaultDeliveryTimeout), produceBufferBytes
		input := a.stdin
		if len(args) > 1 && args[1] != "-" {
			file, err := os.Open(args[1])
			if err != nil {
				return err
			}
			defer func() { _ = file.Close() }() // It was only read.
			input = file
		}
		return a.produce(ctx, c, &job, input)
	})
}

func (a *app) produce(ctx context.Context, c connection, job *produceJob, input io.Reader) error {
	producer, err := c.NewProducer(job.config)
	if err != nil {
		return err
	}
	job.sendLines(ctx, producer, input)
	// The delivery timeout bounds the wait, and the callbacks have every outcome.
	_ = producer.Flush(context.WithoutCancel(ctx))
	_ = producer.Close()

	t := job.tally
	if job.failure == nil {
		return a.printf(t, "%s acknowledged.", count(t.Acknowledged, "record"))
	}
	if a.json {
		_ = a.printf(t, "") // The failure matters more.
	}
	return fmt.Errorf("line %d: %w\nstopped with %d acknowledged, %d failed and %d of unknown outcome", job.failureLine, job.failure, t.Acknowledged, t.Failed, t.Unknown)
}

// sendLines goes on until the input ends, a line fails or ctx ends. In the last case it still sends
// the whole lines that it has taken from the input.
func (j *produceJob) sendLines(ctx context.Context, producer *replog.Producer, input io.Reader) {
	reading, stopReading := context.WithCancel(ctx)
	sending, stopSending := context.WithCancel(context.WithoutCancel(ctx))
	stop := func() { stopSending(); stopReading() }
	defer stop()
	lines := newLineReader(&interruptibleReader{ctx: reading, r: input}, j.raw)
	for {
		line, err := lines.next()
		number := lines.number
		switch {
		case errors.Is(err, io.EOF), sending.Err() != nil:
			return
		case errors.Is(err, context.Canceled) && len(line) == 0 && !isRegularFile(input):
			return // A stream that is stopped between lines has simply ended.
		case errors.Is(err, context.Canceled):
			err = fmt.Errorf("it and the rest of the input were not sent: %w", err)
		case err == nil && j.skipEmpty && len(line) == 0:
			continue
		case err == nil:
			err = j.send(sending, producer, line, func(_ replog.Position, err error) {
				if j.settle(number, err); err != nil {
					stop()
				}
			})
		}
		if err != nil {
			j.settle(number, err)
			return
		}
	}
}

func (j *produceJob) send(ctx context.Context, producer *replog.Producer, line []byte, done func(replog.Position, error)) error {
	m := j.template
	m.Value = line
	if len(j.separator) > 0 {
		var found bool
		if m.Key, m.Value, found = bytes.Cut(line, j.separator); !found && len(line) == 0 {
			return errors.New("it is empty, and so has no key: --skip-empty passes over such lines")
		} else if !found {
			return fmt.Errorf("it has no %q to end its key: mend the line, or check --key-separator", j.separator)
		}
	}
	if j.tombstones && len(m.Value) == 0 {
		m.Value = nil
	}
	return producer.SendAsync(ctx, m, done)
}

func (j *produceJob) settle(line int, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case err == nil:
		j.tally.Acknowledged++
		return
	case errors.Is(err, replog.ErrOutcomeUnknown):
		j.tally.Unknown++
	default:
		j.tally.Failed++
	}
	if j.failure == nil || line < j.failureLine {
		j.failure, j.failureLine = err, line
	}
}

func isRegularFile(r io.Reader) bool {
	file, ok := r.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}
