package replog_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/replog/replog"
)

// A node alone needs only a directory, and opens no port.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "replog-example-")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	node, err := replog.Start(ctx, replog.Config{Dirs: []string{dir}})
	check(err)
	defer func() { check(node.Close()) }()
	client := node.Client()
	check(client.CreateTopic(ctx, "orders", replog.TopicConfig{Partitions: 8}))

	producer, err := client.NewProducer(replog.ProducerConfig{})
	check(err)
	_, err = producer.Send(ctx, replog.Message{Topic: "orders", Key: []byte("order-1"), Value: []byte("3 kg of pears")})
	check(err)

	consumer, err := client.NewConsumer(replog.ConsumerConfig{Topics: []string{"orders"}})
	check(err)
	for record, err := range consumer.Records(ctx) {
		check(err)
		fmt.Printf("%s: %s\n", record.Key, record.Value)
		break
	}
	// Output: order-1: 3 kg of pears
}
