package orders_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/replog/replog"
	orders "github.com/replog/replog/examples/franzgo"
	"github.com/replog/replog/replogtest"
)

func TestNoOrderIsLostWhenTheLeaderDies(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	// Three nodes in memory, which stop with the test.
	cluster := replogtest.NewCluster(t, replogtest.Config{})
	if err := cluster.Client().CreateTopic(ctx, orders.Topic, replog.TopicConfig{Partitions: 1}); err != nil {
		t.Fatal(err)
	}
	brokers := cluster.ServeKafka(replogtest.KafkaConfig{})

	shop, err := orders.Open(
		kgo.SeedBrokers(brokers.Addrs()...),
		kgo.Dialer(brokers.DialContext),
		kgo.AlwaysRetryEOF(),                    // By default a node that dies in a new connection is taken for a wrong setting.
		kgo.MetadataMinAge(50*time.Millisecond), // By default it may take 5 s to look for the new leader.
	)
	if err != nil {
		t.Fatal(err)
	}
	defer shop.Close()

	placed := []string{"apples", "pears", "plums", "quinces"}
	for i, order := range placed {
		if i == 2 {
			cluster.Kill(cluster.Leader(orders.Topic, 0))
		}
		if err := shop.Place(ctx, order); err != nil {
			t.Fatal(err)
		}
	}

	var shipped []string
	for len(shipped) < len(placed) {
		more, err := shop.Ship(ctx)
		if err != nil {
			t.Fatal(err)
		}
		shipped = append(shipped, more...)
	}
	if !slices.Equal(shipped, placed) {
		t.Errorf("shipped %q, want %q", shipped, placed)
	}
}
