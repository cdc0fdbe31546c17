package workload

import (
	"errors"
	"sync"
	"time"

	"github.com/replog/replog"
	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/history"
)

// idHeader names the header that holds a record's ID.
const idHeader = "id"

// recorder puts the events of all goroutines in one order.
type recorder struct {
	timeline *history.Timeline

	mu      sync.Mutex
	history history.History
	// replacing holds the names of the topics that may have been deleted, until they are known to be back.
	replacing map[string]bool
}

func newRecorder(timeline *history.Timeline, topics []*topic) *recorder {
	r := &recorder{timeline: timeline, replacing: map[string]bool{}, history: history.History{
		Topics:     map[string]history.Topic{coordinator.Topic: {Internal: true, Compacted: true}},
		Successors: map[replog.TopicID]history.Tick{}, Readers: map[string][]history.Read{}, Groups: map[string]*history.Group{},
	}}
	for _, t := range topics {
		r.history.Topics[t.name] = t.rules
	}
	return r
}

// update calls change with the history to itself, and a new tick.
func (r *recorder) update(change func(h *history.History, now history.Tick)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.Times = append(r.history.Times, time.Now())
	change(&r.history, history.Tick(len(r.history.Times)))
}

func (r *recorder) now() (tick history.Tick) {
	r.update(func(_ *history.History, now history.Tick) { tick = now })
	return tick
}

// beginReplacement returns the function to call once a topic has a successor.
func (r *recorder) beginReplacement(name string) func(successor replog.TopicID) {
	var began history.Tick
	r.update(func(_ *history.History, now history.Tick) { began, r.replacing[name] = now, true })
	return func(successor replog.TopicID) {
		r.update(func(h *history.History, _ history.Tick) { h.Successors[successor], r.replacing[name] = began, false })
	}
}

func (r *recorder) mayBeDeleted(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.replacing[name]
}

// beginSend returns the function to call with the send's result.
func (r *recorder) beginSend(s history.Send) func(replog.Position, error) {
	var index int
	r.update(func(h *history.History, now history.Tick) {
		s.Began, s.Partition, s.Offset = now, -1, -1
		index, h.Sends = len(h.Sends), append(h.Sends, s)
	})
	return func(at replog.Position, err error) {
		ended := s
		switch {
		case err == nil:
			ended.Outcome, ended.Partition, ended.Offset = history.Written, at.Partition, at.Offset
		case errors.Is(err, replog.ErrOutcomeUnknown):
			ended.Outcome, ended.Err = history.Unknown, err.Error()
		default:
			ended.Outcome, ended.Err = history.Refused, err.Error()
		}
		r.update(func(h *history.History, now history.Tick) {
			ended.Ended = now
			h.Sends[index] = ended
		})
		r.timeline.Count(s.Producer, s.Topic+": "+ended.Outcome.String())
	}
}

func (r *recorder) sendCount() (n int) {
	r.update(func(h *history.History, _ history.Tick) { n = len(h.Sends) })
	return n
}

func (r *recorder) surprise(actor string, err error) {
	r.timeline.Notef(actor, "unexpected error: %v", err)
	r.update(func(h *history.History, _ history.Tick) {
		h.Surprises = append(h.Surprises, history.Surprise{Actor: actor, Err: err.Error()})
	})
}

func (r *recorder) staleCommit(member, why string, err error) {
	r.update(func(h *history.History, _ history.Tick) {
		h.StaleCommits = append(h.StaleCommits, history.StaleCommit{Member: member, Why: why, Accepted: err == nil})
	})
	if err == nil {
		r.timeline.Notef(member, "commit accepted, though %s", why)
	}
}

func partitionOf(tp replog.TopicPartition, id replog.TopicID) history.Partition {
	return history.Partition{Topic: tp.Topic, TopicID: id, Index: tp.Partition}
}

func sourceOf(r replog.Record) replog.TopicPartition {
	return replog.TopicPartition{Topic: r.Topic, Partition: r.Partition}
}

func entryOf(offset int64, key, value []byte, headers []replog.Header) history.Entry {
	e := history.Entry{Offset: offset, Record: history.Record{Key: string(key), Value: string(value), Tombstone: value == nil}}
	if len(headers) == 1 && headers[0].Key == idHeader {
		e.ID = string(headers[0].Value)
	}
	return e
}
