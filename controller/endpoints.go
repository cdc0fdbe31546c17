package controller

import (
	"fmt"
	"maps"

	"github.com/replog/replog/replica"
)

// maxEndpointBytes bounds the names and addresses of one node's endpoints together.
const maxEndpointBytes = 16 << 10

// Endpoints returns the node's addresses for other protocols, by name, as it reports them.
func (a *Agent) Endpoints() map[string]string {
	endpoints, _ := a.currentEndpoints()
	return maps.Clone(endpoints)
}

// SetEndpoint sets one of the node's endpoints, or removes it if addr is empty. It does not wait:
// the metadata has the change once the controller has heard of it.
func (a *Agent) SetEndpoint(name, addr string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	next := map[string]string{}
	maps.Copy(next, a.endpoints)
	if next[name] = addr; addr == "" {
		delete(next, name)
	}
	size := 0
	for name, addr := range next {
		size += len(name) + len(addr)
	}
	if size > maxEndpointBytes {
		return fmt.Errorf("%w: the endpoints would take %d bytes, the limit is %d", replica.ErrInvalidConfig, size, maxEndpointBytes)
	}
	a.endpoints = next
	renew(&a.endpointsChanged)
	return nil
}

func (a *Agent) currentEndpoints() (map[string]string, <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.endpoints, a.endpointsChanged
}
