package workload

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/internal/history"
	"github.com/replog/replog/log"
)

const (
	// keyCount is how many keys a producer has in use. It is small, so that compaction has much to do.
	keyCount = 6
	// sendsPerKey is the number of sends after which it gives up its oldest key for a new one.
	sendsPerKey = 8
)

// producer sends bursts of numbered records from one goroutine.
type producer struct {
	w      *Workload
	dice   dice
	name   string
	sender *replog.Producer
	acks   replog.Acks
	// pipelined producers do not wait for a send's outcome.
	pipelined bool
	sent      int
}

// startProducer makes the first a patient one with acks=all, so that every run has promises to keep.
func (w *Workload) startProducer(i int, d dice) error {
	cfg := replog.ProducerConfig{DeliveryTimeout: 30 * time.Second, RetryBackoff: w.beats(1) / 10}
	if d.oneIn(4) {
		cfg.Compression = pick(d, replog.Snappy, replog.Snappy, replog.Snappy, replog.LZ4, replog.Gzip, replog.Zstd)
	}
	cfg.Linger, cfg.BufferBytes = pick(d, 0, 0, 20*time.Millisecond), pick(d, 0, 16<<10)
	if i > 0 {
		cfg.Acks = pick(d, replog.AcksAll, replog.AcksAll, replog.AcksAll, replog.AcksLeader, replog.AcksLeader, replog.AcksNone)
		cfg.DeliveryTimeout = w.beats(pick(d, 1, 4, 20))
		cfg.MaxRetries = pick(d, 0, 0, 0, 2, replog.NoRetries)
	}
	sender, err := w.clients[i%clientCount].NewProducer(cfg)
	if err != nil {
		return err
	}
	p := &producer{w: w, dice: d, name: fmt.Sprint("producer", i), sender: sender, acks: cfg.Acks, pipelined: i == 0 || d.oneIn(2)}
	w.notef(p.name, "on client %d: acks %v, pipelined %t, timeout %v, retries %d, linger %v, buffer %d, compression %v",
		i%clientCount, cfg.Acks, p.pipelined, cfg.DeliveryTimeout, cfg.MaxRetries, cfg.Linger, cfg.BufferBytes, cfg.Compression)
	w.producers = append(w.producers, p)
	w.writers.start(p.run)
	return nil
}

func (p *producer) run(ctx context.Context) {
	for backoff.Sleep(ctx, p.dice.around(p.w.cfg.Pause)) {
		t := pick(p.dice, p.w.topics...)
		for n := p.dice.between(1, 4); n > 0 && ctx.Err() == nil; n-- {
			p.send(ctx, t)
			if p.pipelined && p.dice.oneIn(2) { // so that several batches are in flight
				backoff.Sleep(ctx, p.dice.around(p.w.cfg.Pause/200+1))
			}
		}
	}
}

func (p *producer) send(ctx context.Context, t *topic) {
	m, end := p.begin(t)
	if p.dice.oneIn(2) {
		m.Partition = new(p.dice.Int32N(t.partitions.Load()))
	}
	ctx, cancel := context.WithTimeout(ctx, p.dice.around(pick(p.dice, time.Millisecond, 100*time.Millisecond, p.w.beats(4), p.w.beats(4))))
	defer cancel()
	if !p.pipelined {
		end(p.sender.Send(ctx, m))
	} else if err := p.sender.SendAsync(ctx, m, end); err != nil {
		end(replog.Position{}, err)
	}
}

// writeEverywhere shows that no fault has left the producer stuck on a partition.
func (p *producer) writeEverywhere(ctx context.Context) error {
	for _, t := range p.w.topics {
		tps, err := p.w.partitionsOf(ctx, []*topic{t})
		if err != nil {
			return err
		}
		for _, tp := range tps {
			m, end := p.begin(t)
			m.Partition = &tp.Partition
			at, err := p.sender.Send(ctx, m)
			if end(at, err); err != nil && (!t.switched.Load() || !errors.Is(err, replog.ErrReadOnly)) {
				return fmt.Errorf("%s cannot write: %w", p.name, err)
			}
		}
	}
	return nil
}

// begin returns the next message, and the function to call with the result of its send.
func (p *producer) begin(t *topic) (replog.Message, func(replog.Position, error)) {
	record := p.compose(t)
	m, bytes := messageOf(t, record)
	end := p.w.record.beginSend(history.Send{
		Producer: p.name, Topic: t.name, TopicID: p.w.knownEverywhere(t), Record: record, Bytes: bytes,
		Durable: p.acks == replog.AcksAll, Unnumbered: p.acks == replog.AcksNone,
	})
	return m, func(at replog.Position, err error) {
		if end(at, err); err == nil && p.acks == replog.AcksAll && p.w.cfg.OnAck != nil {
			p.w.cfg.OnAck()
		}
	}
}

// messageOf also returns what the record takes in a batch of its own.
func messageOf(t *topic, record history.Record) (_ replog.Message, bytes int64) {
	m := replog.Message{Topic: t.name, Key: []byte(record.Key), Headers: []replog.Header{{Key: idHeader, Value: []byte(record.ID)}}}
	if !record.Tombstone {
		m.Value = []byte(record.Value)
	}
	return m, int64(new(log.Builder).SizeWith(log.Record{Key: m.Key, Value: m.Value, Headers: m.Headers}))
}

func (p *producer) compose(t *topic) history.Record {
	p.sent++
	// Keys fall out of use, so that no later record hides what became of a tombstone.
	key := p.sent/sendsPerKey + p.dice.IntN(keyCount)
	r := history.Record{ID: fmt.Sprint(p.name, "#", p.sent), Key: fmt.Sprint("k", key)}
	if r.Tombstone = t.rules.Compacted && p.dice.oneIn(4); !r.Tombstone {
		r.Value = strings.Repeat(r.ID, p.dice.between(1, 12))
	}
	return r
}
