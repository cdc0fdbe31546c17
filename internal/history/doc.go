// Package history holds what clients sent to a cluster and what they were told, and judges that
// against replog's promises. It does no I/O and knows nothing of how the cluster was run or which
// faults it met, so one set of checkers serves simulated and real clusters alike.
//
// A [History] is plain data, and [Check] returns the rules that it breaks. Each checker has a file
// of its own. A [Timeline] is the story to read beside a violation.
package history
