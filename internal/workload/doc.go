// Package workload drives a cluster with seeded clients, and records what they did and saw for
// package history to judge. It uses the exported API alone and keeps time with package time, so it
// runs in a synctest bubble as well as against real processes. It causes no fault itself.
//
// A run goes:
//
//  1. [Start], while the cluster is healthy.
//  2. Faults, within the [Budget].
//  3. [Workload.Stop], and an end to the faults.
//  4. [Workload.Settle], then [Workload.Close].
//  5. [Workload.ReadReplicas] for each node, once it has stopped.
//  6. [history.Check] of [Workload.History].
package workload
