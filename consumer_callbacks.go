package replog

import "context"

type consumerKey struct{}

// ConsumerFromContext returns the consumer whose OnAssigned, OnRevoked or OnLost was given ctx, and
// nil for any other context. A callback needs it because it may run before NewConsumer has returned.
func ConsumerFromContext(ctx context.Context) *Consumer {
	c, _ := ctx.Value(consumerKey{}).(*Consumer)
	return c
}

// introduce returns callback with c in its context, and nil for nil.
func (c *Consumer) introduce(callback func(context.Context, []TopicPartition)) func(context.Context, []TopicPartition) {
	if callback == nil {
		return nil
	}
	return func(ctx context.Context, partitions []TopicPartition) {
		<-c.built
		callback(context.WithValue(ctx, consumerKey{}, c), partitions)
	}
}
