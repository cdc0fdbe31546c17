package group

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/internal/consume"
	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/internal/route"
	"github.com/replog/replog/internal/wake"
	"github.com/replog/replog/replica"
)

const (
	// controllerPatience is how long to wait for the controller's word. Groups work without it.
	controllerPatience = 500 * time.Millisecond
	patternInterval    = 2 * time.Second
)

// watchList keeps some topics in the router's cache, and notices when their sizes change.
type watchList struct {
	router *route.Router
	topics map[string]watched
	// refusal is set if the last load was not allowed to see a topic.
	refusal error
}

type watched struct {
	release    func()
	partitions int // at the last load; 0 for a missing topic
}

func (w *watchList) set(names []string) {
	old := w.topics
	w.topics = make(map[string]watched, len(names))
	for _, name := range names {
		if _, ok := w.topics[name]; !ok {
			w.topics[name] = watched{release: w.router.Watch(name)}
		}
	}
	for _, topic := range old {
		topic.release()
	}
}

// load returns the sizes of the topics that exist. If no node can tell, they are the cached ones.
func (w *watchList) load(ctx context.Context) map[string]int {
	if w.refusal = nil; len(w.topics) > 0 {
		req := w.request()
		md, _ := lookUp(ctx, w.router, req)
		w.refusal = md.Refusal(req.Topics...)
	}
	sizes := map[string]int{}
	for name, topic := range w.topics {
		if topic.partitions = size(w.router.Cached(name)); topic.partitions > 0 {
			sizes[name] = topic.partitions
		}
		w.topics[name] = topic
	}
	return sizes
}

// request asks for the topics only if they may have changed: a large one is slow to send.
func (w *watchList) request() protocol.MetadataRequest {
	names := slices.Collect(maps.Keys(w.topics))
	return protocol.MetadataRequest{Topics: names, Have: w.router.Known(names...)}
}

// resized reports whether a topic has grown, appeared or gone since the last load.
func (w *watchList) resized() bool {
	for name, topic := range w.topics {
		if size(w.router.Cached(name)) != topic.partitions {
			return true
		}
	}
	return false
}

func size(t *replica.Topic) int {
	if t == nil {
		return 0
	}
	return len(t.Partitions)
}

// lookUp asks the controller, and failing that any node.
func lookUp(ctx context.Context, router *route.Router, req protocol.MetadataRequest) (protocol.Metadata, error) {
	brief, cancel := context.WithTimeout(ctx, controllerPatience)
	defer cancel()
	fresh := req
	fresh.Fresh = true
	if md, err := router.Metadata(brief, fresh); err == nil {
		return md, nil
	}
	return router.Metadata(ctx, req)
}

// survey finds the topics that the member begins with. It reports false if Close comes first.
func (m *Member) survey() bool {
	if m.cfg.Pattern == nil && m.cfg.Start == (consume.Start{}) {
		m.subscribe(nil) // old and new partitions start alike, so there is nothing to wait for
		return true
	}
	names := slices.Clone(m.cfg.Topics)
	for _, tp := range m.cfg.Partitions {
		names = append(names, tp.Topic)
	}
	own := watchList{router: m.cfg.Router}
	own.set(names)
	defer own.set(nil)
	req := own.request()
	if m.cfg.Pattern != nil {
		req.AllTopics, req.Have = true, 0
	}
	for limit := time.Second; m.open.Err() == nil; limit = min(2*limit, time.Minute) {
		ctx, cancel := context.WithTimeout(m.open, limit) // so that the reason for a long wait can be told
		md, err := lookUp(ctx, m.cfg.Router, req)
		if m.setTrouble(err); err != nil {
			<-ctx.Done()
		}
		if cancel(); err != nil {
			continue
		}
		m.first, m.surveyed = origins{}, md.Version
		for _, name := range names {
			m.first[name] = originOf(m.cfg.Router.Cached(name))
		}
		for _, t := range md.Topics {
			m.first[t.Name] = originOf(t)
		}
		m.subscribe(md.Topics)
		return true
	}
	return false
}

// subscribe sets the subscription to the named topics, and those of all that match the pattern.
func (m *Member) subscribe(all []*replica.Topic) {
	topics := slices.Clone(m.cfg.Topics)
	for _, t := range all {
		if m.cfg.Pattern != nil && t.Name != coordinator.Topic && m.cfg.Pattern.MatchString(t.Name) {
			topics = append(topics, t.Name)
		}
	}
	slices.Sort(topics)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.topics = slices.Compact(topics)
	// Topics that match a pattern may come and go without end.
	maps.DeleteFunc(m.past, func(tp replica.TopicPartition, _ formerHoldings) bool {
		_, subscribed := slices.BinarySearch(m.topics, tp.Topic)
		return !subscribed
	})
	wake.Signal(m.nudge)
}

// followPattern keeps the subscription up with the topics, from the version that survey saw.
func (m *Member) followPattern() {
	for have := m.surveyed; backoff.Sleep(m.open, patternInterval); {
		md, err := m.cfg.Router.Metadata(m.open, protocol.MetadataRequest{AllTopics: true, Have: have})
		if err == nil && md.Version > have {
			have = md.Version
			m.subscribe(md.Topics)
		}
	}
}
