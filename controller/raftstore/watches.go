package raftstore

import "github.com/replog/replog/internal/keyspace"

// watchKey ties a watch to its session, so that the leader holds none for a session that is gone.
type watchKey struct {
	session keyspace.SessionID
	dir     string
}

type dirWatch struct {
	since int64
	wake  chan struct{}
}

// watch returns nil if the directory has changed, or else a channel that is closed when it is worth
// asking again.
func (l *leader) watch(req *watchRequest) <-chan struct{} {
	if l.machine.keys.ChangedSince(req.Dir, req.Since) {
		return nil
	}
	key := watchKey{session: req.Session, dir: req.Dir}
	if _, ok := l.watches[key]; !ok {
		l.watches[key] = dirWatch{since: l.machine.keys.Version(), wake: make(chan struct{})}
	}
	return l.watches[key].wake
}

func (l *leader) wakeWatches() {
	for key, w := range l.watches {
		if l.machine.sessions[key.session] == nil || l.machine.keys.ChangedSince(key.dir, w.since) {
			close(w.wake)
			delete(l.watches, key)
		}
	}
}
