// Package replog is Kafka's replicated log as a library. A program embeds a [Node], and gets
// partitioned topics that are replicated among its own processes.
//
// [Start] runs a node, and [Node.Client] or [Dial] gives a [Client], which manages topics and makes
// a [Producer] or a [Consumer]. [Node.Broker] is for programs that serve a protocol of their own.
// Package replogtest runs whole clusters in memory for tests.
//
// With the default settings, an acknowledged record is on the disk of every in-sync replica, and
// survives for as long as one of those disks does. Readers see only such records. A send ends in
// one of three ways: written, not written, or [ErrOutcomeUnknown].
//
// The library starts no listener unless it is given an address, handles no signal, keeps no global
// state, and joins all its goroutines on Close.
package replog
