package kafkaclients_test

import (
	"context"
	"errors"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
)

// kafka-go has no idempotent producer.
var kafkaGo = client{
	name: "kafka-go", inMemory: true, codecs: allCodecs, assignors: []string{"range"},
	produce: kafkaGoProduce, consume: kafkaGoConsume,
}

func kafkaGoSASL(s settings) (sasl.Mechanism, error) {
	switch s.mechanism {
	case "PLAIN":
		return plain.Mechanism{Username: s.user, Password: s.password}, nil
	case "SCRAM-SHA-256":
		return scram.Mechanism(scram.SHA256, s.user, s.password)
	case "SCRAM-SHA-512":
		return scram.Mechanism(scram.SHA512, s.user, s.password)
	}
	return nil, nil
}

func kafkaGoProduce(ctx context.Context, s settings, records []record) error {
	mechanism, err := kafkaGoSASL(s)
	if err != nil {
		return err
	}
	transport := &kafkago.Transport{Dial: s.DialContext, TLS: s.tls, SASL: mechanism, MetadataTTL: 4 * brisk, DialTimeout: patience}
	defer transport.CloseIdleConnections()
	writer := &kafkago.Writer{
		Addr: kafkago.TCP(s.Addrs()...), Transport: transport, Topic: topic, Balancer: kafkago.Murmur2Balancer{},
		RequiredAcks: kafkago.RequireAll, Compression: kafkago.Compression(s.codec),
		BatchSize: smallBatch, BatchTimeout: time.Millisecond, MaxAttempts: retries, WriteBackoffMin: brisk, WriteBackoffMax: brisk,
	}
	var messages []kafkago.Message
	for _, r := range records {
		messages = append(messages, kafkago.Message{
			Key: []byte(r.Key), Value: []byte(r.Value), Time: time.UnixMilli(r.UnixMilli),
			Headers: []kafkago.Header{{Key: headerKey, Value: []byte(headerValue)}},
		})
	}
	return errors.Join(writer.WriteMessages(ctx, messages...), writer.Close())
}

func kafkaGoConsume(ctx context.Context, s settings, deliver func(record)) error {
	mechanism, err := kafkaGoSASL(s)
	if err != nil {
		return err
	}
	reader := kafkago.NewReader(kafkago.ReaderConfig{
		Brokers: s.Addrs(), Dialer: &kafkago.Dialer{DialFunc: s.DialContext, TLS: s.tls, SASLMechanism: mechanism},
		GroupID: group, Topic: topic, MaxAttempts: retries, MaxWait: 10 * brisk,
		CommitInterval: brisk, HeartbeatInterval: brisk, JoinGroupBackoff: brisk, ReadBackoffMin: brisk, ReadBackoffMax: brisk,
	})
	for {
		m, err := reader.ReadMessage(ctx)
		if err != nil {
			return errors.Join(unlessEnded(ctx, err), reader.Close())
		}
		deliver(newRecord(m.Key, m.Value, m.Time, m.Headers, func(h kafkago.Header) (string, []byte) { return h.Key, h.Value }))
	}
}
