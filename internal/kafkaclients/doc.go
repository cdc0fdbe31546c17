// Package kafkaclients tests ext/kafka with Kafka's real clients. It is a module of its own, so that
// they are no dependencies of the library. docs/kafka.md has the commands for the optional tests.
package kafkaclients
