package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/pflag"

	"github.com/replog/replog"
	"github.com/replog/replog/ext/kafka"
)

const (
	defaultKafkaAddr = "127.0.0.1:9092"
	kafkaEndpoint    = "kafka"
)

type kafkaFlags struct{ addr, advertiseAddr string }

func (k *kafkaFlags) addFlags(flags *pflag.FlagSet) {
	flags.Var(value(&k.addr, "HOST:PORT", parseAddr), "kafka", "also serve Kafka's protocol here, with the same TLS")
	flags.Var(value(&k.advertiseAddr, "HOST:PORT", parseAddr), "kafka-advertise-addr", "where Kafka clients reach it (default --kafka)")
}

func (k kafkaFlags) validate() error {
	if k.addr == "" && k.advertiseAddr != "" {
		return usagef("--kafka-advertise-addr needs --kafka, the address to listen on")
	}
	return nil
}

func (k kafkaFlags) serve(node *replog.Node, cfg replog.Config) (*kafka.Server, error) {
	return kafka.Serve(node, kafka.Config{Name: kafkaEndpoint, Addr: k.addr, AdvertiseAddr: k.advertiseAddr, Transport: cfg.Transport, Logger: cfg.Logger})
}

// awaitKafkaAddrs waits until a node tells its Kafka clients of these brokers, in the order of their IDs.
func awaitKafkaAddrs(ctx context.Context, node *replog.Node, addrs []string) error {
	for {
		image, changed := node.Broker().Metadata()
		var known []string
		for _, other := range image.Nodes() {
			if other.Live {
				known = append(known, other.Endpoints[kafkaEndpoint])
			}
		}
		if len(known) >= len(addrs) && slices.Equal(known[:len(addrs)], addrs) {
			return nil
		}
		select {
		case <-changed:
		case <-node.Done():
			return cmp.Or(node.Err(), replog.ErrClosed)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
