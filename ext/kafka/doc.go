// Package kafka serves Kafka's wire protocol from an embedded node, so that Kafka's clients and
// tools, in any language, can use the cluster:
//
//	server, err := kafka.Serve(node, kafka.Config{Addr: "127.0.0.1:9092"})
//
// Call it on every node, since clients talk to each partition's leader. They share topics and
// groups with native clients. docs/kafka.md lists the APIs, and where a node differs from Kafka.
//
// The package translates requests onto [replog.Broker], and keeps no state beyond its connections.
package kafka
