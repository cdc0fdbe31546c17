package kafkaclients_test

import (
	"context"
	"errors"
	"time"

	"github.com/replog/replog"
)

// kafkaJSAssignor is round robin, by the name that kafkajs has for it.
type kafkaJSAssignor struct{ replog.Assignor }

func (kafkaJSAssignor) Name() string { return "RoundRobinAssigner" }

var nativeAssignors = map[string]replog.Assignor{
	"range": replog.RangeAssignor(), "cooperative-sticky": replog.StickyAssignor(), "RoundRobinAssigner": kafkaJSAssignor{replog.RoundRobinAssignor()},
}

// nativeClient puts the library's own client behind the same two functions as the others.
func (f *fixture) nativeClient() client {
	return client{name: "replog", produce: f.nativeProduce, consume: f.nativeConsume}
}

func (f *fixture) nativeProduce(ctx context.Context, s settings, records []record) error {
	producer, err := f.native.NewProducer(replog.ProducerConfig{Compression: s.codec})
	if err != nil {
		return err
	}
	for _, r := range records {
		err = errors.Join(err, producer.SendAsync(ctx, replog.Message{
			Topic: topic, Key: []byte(r.Key), Value: []byte(r.Value), Time: time.UnixMilli(r.UnixMilli),
			Headers: []replog.Header{{Key: headerKey, Value: []byte(headerValue)}},
		}, nil))
	}
	return errors.Join(err, producer.Flush(ctx), producer.Close())
}

func (f *fixture) nativeConsume(ctx context.Context, s settings, deliver func(record)) error {
	consumer, err := f.native.NewConsumer(replog.ConsumerConfig{
		Group: group, Topics: []string{topic}, Assignors: []replog.Assignor{nativeAssignors[s.assignor]}, AutoCommitInterval: brisk,
	})
	if err != nil {
		return err
	}
	err = consumer.Run(ctx, func(_ context.Context, r replog.Record) error {
		deliver(fromNative(r))
		return nil
	})
	return errors.Join(unlessEnded(ctx, err), consumer.Close())
}

// unlessEnded drops the error with which a client says that it was told to stop.
func unlessEnded(ctx context.Context, err error) error {
	if errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}
