package zkstore

import (
	"context"
	"errors"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/internal/keyspace"
)

// znode is what a read found. Its stat is nil if that was nothing.
type znode struct {
	value []byte
	stat  *zk.Stat
}

func versionOf(stat *zk.Stat) int64 {
	if stat == nil {
		return 0
	}
	return stat.Mzxid
}

func (se *session) Get(ctx context.Context, key string) (controller.Entry, error) {
	if err := keyspace.CheckKey(key); err != nil {
		return controller.Entry{}, err
	}
	if err := se.catchUp(ctx); err != nil {
		return controller.Entry{}, err
	}
	return se.entry(ctx, key)
}

func (se *session) List(ctx context.Context, dir string) ([]controller.Entry, error) {
	if err := keyspace.CheckDir(dir); err != nil {
		return nil, err
	}
	if err := se.catchUp(ctx); err != nil {
		return nil, err
	}
	names, err := se.children(ctx, se.store.path(dir))
	if errors.Is(err, zk.ErrNoNode) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	entries := make([]controller.Entry, len(names))
	err = pipeline(ctx, len(names), func(ctx context.Context, i int) (err error) {
		entries[i], err = se.entry(ctx, dir+"/"+names[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(entries, func(e controller.Entry) bool { return e.Version == 0 }), nil
}

// catchUp returns once the session sees every change made before the call. ZooKeeper's own sync
// does not promise that, as a deposed leader may answer it.
func (se *session) catchUp(ctx context.Context) error {
	return se.repeat(ctx, "check", se.store.root, se.passQuorum)
}

// passQuorum commits a transaction that changes nothing.
func (se *session) passQuorum() error {
	_, err := se.conn.Multi(&zk.CheckVersionRequest{Path: se.store.root, Version: anyVersion})
	return err
}

func (se *session) entry(ctx context.Context, key string) (controller.Entry, error) {
	found, err := se.read(ctx, se.store.path(key))
	return controller.Entry{Key: key, Value: found.value, Version: versionOf(found.stat)}, err
}

func (se *session) read(ctx context.Context, path string) (znode, error) {
	var found znode
	err := se.repeat(ctx, "read", path, func() (err error) {
		found.value, found.stat, err = se.conn.Get(path)
		return err
	})
	if errors.Is(err, zk.ErrNoNode) {
		return znode{}, nil
	}
	if err != nil {
		return znode{}, err
	}
	return found, nil
}

// stat returns nil for a znode that does not exist.
func (se *session) stat(ctx context.Context, path string) (*zk.Stat, error) {
	var exists bool
	var stat *zk.Stat
	err := se.repeat(ctx, "read", path, func() (err error) {
		exists, stat, err = se.conn.Exists(path)
		return err
	})
	if err != nil || !exists {
		return nil, err
	}
	return stat, nil
}

// children also sets a watch on the names. See socket.Write.
func (se *session) children(ctx context.Context, path string) ([]string, error) {
	var names []string
	err := se.repeat(ctx, "list", path, func() (err error) {
		names, _, err = se.conn.Children(path)
		return err
	})
	if err != nil {
		return nil, err
	}
	return names, nil
}
