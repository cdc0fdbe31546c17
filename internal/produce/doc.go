// Package produce batches messages and delivers them to the leaders of their partitions, once and
// in order. It owns buffering, numbering and retries. It must not know how metadata is fetched or
// how a node is reached.
//
// Each partition is a queue of batches behind one mutex. Every event (a send, an answer, a timer,
// new metadata) changes the queue and calls partition.advance, which starts whatever is due. A
// goroutine lives for one attempt or one run of callbacks, so an idle partition has none.
//
// Three facts carry the promise that a send ends truthfully:
//
//  1. A batch is absent if every attempt at it has been answered with a refusal. Only an absent
//     batch is reported as not written, or has records taken out of it.
//  2. A log takes the batches of one producer epoch only in sequence. So the batches numbered behind
//     an absent one are absent too, and stay so if its sequence is never used again in that epoch.
//     That is the only ground on which a batch loses its identity.
//  3. A log that has taken a batch of a later epoch refuses every earlier one. So an epoch in which
//     a batch was given up in doubt gets no more batches, and the next epoch fences late copies.
package produce
