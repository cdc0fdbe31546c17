// Package replica keeps a node's copies of partitions in step with their leaders.
//
// It owns the log directories, the leader and follower roles, the high watermark, the ISR as a
// leader sees it, and when logs are trimmed and compacted. It does not know how leaders are chosen
// or where metadata is stored. Whoever runs a [Manager] has two duties:
//
//  1. Carry each [Manager.Report] to the controller.
//  2. Pass the controller's decisions, in order, to [Manager.Apply].
//
// A follower holds one connection to each node it follows. It asks once for each partition, giving
// its log end offset and last leader epoch. That fetch stands until either side's role ends: the
// leader sends batches as it gets them, and the follower says how far it has synced.
package replica
