package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/replog/replog"
)

const (
	ordersTopic   = "orders"
	receiptsTopic = "receipts"
	centsPerItem  = 250
)

// order has an ID of the customer's choosing, which makes it safe to place again.
type order struct {
	ID       string `json:"id"`
	Item     string `json:"item"`
	Quantity int    `json:"quantity"`
}

// receipt is the result of processing an order.
type receipt struct {
	order
	Cents       int           `json:"cents"`
	ProcessedBy replog.NodeID `json:"processed_by"`
}

// totals sums up the receipts.
type totals struct {
	Processed int `json:"processed"`
	Cents     int `json:"cents"`
}

// shop is one process's part of the service.
type shop struct {
	node     *replog.Node
	producer *replog.Producer

	mu       sync.Mutex
	receipts map[string]receipt // by order ID; a real shop would use a database
	totals   totals
}

func openShop(ctx context.Context, node *replog.Node) (*shop, error) {
	for _, topic := range []string{ordersTopic, receiptsTopic} {
		// Every process tries, and one of them is first.
		err := node.Client().CreateTopic(ctx, topic, replog.TopicConfig{Partitions: 6})
		if err != nil && !errors.Is(err, replog.ErrTopicExists) {
			return nil, err
		}
	}
	producer, err := node.Client().NewProducer(replog.ProducerConfig{})
	return &shop{node: node, producer: producer, receipts: map[string]receipt{}}, err
}

// publish returns once the record is on the disk of every in-sync replica.
func publish[T order | receipt](ctx context.Context, producer *replog.Producer, topic, orderID string, value T) error {
	encoded, err := json.Marshal(value)
	if err == nil {
		_, err = producer.Send(ctx, replog.Message{Topic: topic, Key: []byte(orderID), Value: encoded})
	}
	return err
}

// processOrders works on this process's share of the orders. The group commits an order only once
// its receipt is stored, so after a crash an order may be processed twice, but is never skipped.
func (s *shop) processOrders(ctx context.Context) error {
	consumer, err := s.node.Client().NewConsumer(replog.ConsumerConfig{
		Group:          "billing",
		Topics:         []string{ordersTopic},
		SessionTimeout: 2 * time.Second, // how long a dead process's orders wait
	})
	if err != nil {
		return err
	}
	return consumer.Run(ctx, func(ctx context.Context, record replog.Record) error {
		var o order
		if err := json.Unmarshal(record.Value, &o); err != nil {
			// Returning the error would bring the same record back for ever.
			slog.Warn("skipping a record that is no order", "position", record.Position, "error", err)
			return nil
		}
		return publish(ctx, s.producer, receiptsTopic, o.ID, receipt{order: o, Cents: o.Quantity * centsPerItem, ProcessedBy: s.node.ID()})
	})
}

// followReceipts has no group, so it reads all receipts, from the first one on.
func (s *shop) followReceipts(ctx context.Context) error {
	consumer, err := s.node.Client().NewConsumer(replog.ConsumerConfig{Topics: []string{receiptsTopic}})
	if err != nil {
		return err
	}
	for record, err := range consumer.Records(ctx) {
		if err != nil {
			return err
		}
		var r receipt
		if err := json.Unmarshal(record.Value, &r); err != nil {
			slog.Warn("skipping a record that is no receipt", "position", record.Position, "error", err)
			continue
		}
		s.file(r)
	}
	return nil
}

// file keeps an order's first receipt. They all have one key, so every process sees the same first.
func (s *shop) file(r receipt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, seen := s.receipts[r.ID]; !seen {
		s.receipts[r.ID] = r
		s.totals = totals{Processed: s.totals.Processed + 1, Cents: s.totals.Cents + r.Cents}
	}
}
