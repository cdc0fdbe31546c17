// Package speed holds the benchmarks of whole clusters: three nodes in one process, with the
// embedded quorum, loopback TCP and real files.
package speed
