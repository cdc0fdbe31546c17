package kafka

import (
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
)

// ServeWithin is Serve for so many connections, with each budget at so many bytes.
func ServeWithin(node *replog.Node, cfg Config, connections, bytes int64) (*Server, error) {
	return serve(node, cfg, limits{connections: connections, frameBytes: bytes, requestBytes: bytes, replyBytes: bytes})
}

// InUse names the shared budgets of which any part is taken or waited for.
func (s *Server) InUse() (names []string) {
	m := s.memory
	for name, p := range map[string]pool{"frames": m.frames, "decoding": m.decoding, "requests": m.requests, "surveys": m.surveys, "replies": m.replies} {
		if p.TryAcquire(p.size) {
			p.Release(p.size)
		} else {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Keys lists the APIs that get an answer, advertised or not.
func Keys() []kmsg.Key { return slices.Sorted(maps.Keys(apis())) }

// Versions returns the range in which an API is served.
func Versions(key kmsg.Key) (oldest, newest int16) {
	a, served := apis()[key]
	if !served {
		panic(fmt.Sprint(key.Name(), " is not served"))
	}
	return a.min, a.max
}

// Entries counts the items of a message.
func Entries(m message) int { return footprintOf(m).entries }
