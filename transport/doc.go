// Package transport makes the connections between nodes, and from clients to nodes.
//
// [TCP] is the real network. [Network] is one in memory whose connections can be cut, delayed and
// reset; it runs inside and outside testing/synctest bubbles. [TLS] encrypts and authenticates
// either. Another implementation of [Transport] should pass transporttest.TestTransport.
//
// The package moves bytes, and tells nodes' certificates from clients'. It knows nothing of frames
// or clusters.
package transport
