// Package processes holds only tests, for Unix. They run three "replog serve" processes on loopback
// and real directories.
//
//	go test ./internal/processes -v -run TestKills -kills 200 -timeout 0
//	go test ./internal/processes -v -run TestSyncs -strace
//
// The first kills and pauses them under load, and judges what the clients saw. The second needs
// strace, and confirms that a record is synced on every replica before it is acknowledged.
package processes
