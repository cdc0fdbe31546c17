package zkstore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/go-zookeeper/zk"

	"github.com/replog/replog/internal/keyspace"
)

// watches holds at most one watch for each directory, however many callers wait on it or walk away.
type watches struct {
	mu   sync.Mutex
	dirs map[string]*watch // by path
}

type watch struct {
	fired chan struct{}
	armed atomic.Bool // the server has it
}

func (se *session) Watch(ctx context.Context, dir string) (<-chan struct{}, error) {
	if err := keyspace.CheckDir(dir); err != nil {
		return nil, err
	}
	path := se.store.path(dir)
	// Entered first, so that neither the server's event nor the session's end can slip by.
	w := se.watches.enter(path)
	if err := se.interruption(ctx); err != nil {
		return nil, err
	}
	for !w.armed.Load() {
		_, err := se.children(ctx, path)
		if err == nil {
			w.armed.Store(true)
		} else if errors.Is(err, zk.ErrNoNode) {
			err = se.makePath(ctx, path, nil)
		}
		if err != nil {
			return nil, err
		}
	}
	return w.fired, nil
}

func (ws *watches) enter(path string) *watch {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.dirs[path] == nil {
		ws.dirs[path] = &watch{fired: make(chan struct{})}
	}
	return ws.dirs[path]
}

func (ws *watches) fire(path string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w := ws.dirs[path]; w != nil {
		close(w.fired)
		delete(ws.dirs, path)
	}
}

func (ws *watches) fireAll() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.dirs {
		close(w.fired)
	}
	clear(ws.dirs)
}
