package main

import (
	"github.com/spf13/pflag"

	"github.com/replog/replog"
	"github.com/replog/replog/ext/kafka"
)

const defaultKafkaAddr = "127.0.0.1:9092"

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

// serve returns the advertised address. The server stops with the node.
func (k kafkaFlags) serve(node *replog.Node, cfg replog.Config) (string, error) {
	server, err := kafka.Serve(node, kafka.Config{Addr: k.addr, AdvertiseAddr: k.advertiseAddr, Transport: cfg.Transport, Logger: cfg.Logger})
	if err != nil {
		return "", err
	}
	return server.Addr(), nil
}
