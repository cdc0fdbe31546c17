// Package group is a consumer's side of a group: membership, sharing out partitions, and commits.
// It tells a consume.Reader what to read, and learns from it what has been finished. It never sees
// a record.
//
// A Member lives through terms. A term begins with a join, and ends when the member closes or can
// no longer be sure that the group counts it in. Every partition is held within one term.
//
//	steward    one goroutine: decides when to join, takes and gives up partitions, runs callbacks
//	rebalance  joins and syncs beside the steward, so that Close can still commit meanwhile
//	heartbeat  renews the lease throughout a term, also during joins and callbacks
//	committer  sends commits one at a time, in the order of the calls
//
// Two rules keep a record from being skipped. Only finished records are committed unasked. A
// partition goes to its next owner only in a generation that its last one joined without claiming
// it, which that one does only once it has committed and let go.
//
// Member.mu is taken before the Reader's lock, and is held for no wait or callback.
package group
