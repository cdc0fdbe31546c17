// Package orders is a small application of franz-go that knows nothing of replog. Its test shows
// how to run such an application through a leader failure, with no Kafka and no container.
package orders

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Topic holds one record for each order.
const Topic = "orders"

// Shop places orders and ships them.
type Shop struct{ kafka *kgo.Client }

// Open takes the options that say how to reach the brokers.
func Open(opts ...kgo.Opt) (*Shop, error) {
	kafka, err := kgo.NewClient(append([]kgo.Opt{kgo.ConsumerGroup("shipping"), kgo.ConsumeTopics(Topic)}, opts...)...)
	if err != nil {
		return nil, err
	}
	return &Shop{kafka}, nil
}

// Place returns once the order is stored.
func (s *Shop) Place(ctx context.Context, order string) error {
	return s.kafka.ProduceSync(ctx, &kgo.Record{Topic: Topic, Value: []byte(order)}).FirstErr()
}

// Ship waits for orders and returns them. The next call marks them as done.
func (s *Shop) Ship(ctx context.Context) (orders []string, err error) {
	fetches := s.kafka.PollFetches(ctx)
	for record := range fetches.RecordsAll() {
		orders = append(orders, string(record.Value))
	}
	for _, failure := range fetches.Errors() {
		// A client that has lost its group's coordinator says so, and joins again by itself.
		if _, rejoins := errors.AsType[*kgo.ErrGroupSession](failure.Err); !rejoins {
			return orders, failure.Err
		}
	}
	return orders, nil
}

// Close leaves the group.
func (s *Shop) Close() { s.kafka.Close() }
