package zkstore

import (
	"fmt"

	"github.com/go-zookeeper/zk"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/internal/errcode"
)

// Sizes on the wire, apart from paths and values.
const (
	// maxRequestBytes is ZooKeeper's default jute.maxbuffer. Past it the server just hangs up.
	maxRequestBytes = 1<<20 - 1
	envelopeBytes   = 8 + 9          // the request's header, and the mark after the last step
	stepBytes       = 9 + 4 + 4      // a step's header, the path's length, and a version or flags
	valueBytes      = 4              // the value's length
	aclBytes        = 4 + 4 + 9 + 10 // one entry, "world" and "anyone" being the longer kind
)

// plan turns a transaction into the steps of a ZooKeeper multi. It does no I/O.
type plan struct {
	store *Store
	keys  []*keyPlan
}

// keyPlan is all that a transaction does with one key.
type keyPlan struct {
	key, path string
	expected  []int64       // the versions that checks ask for
	write     controller.Op // the last one; of no kind if there is none
	removes   bool          // some operation deletes what was there
	found     *zk.Stat      // filled in before each attempt; nil if the key is missing
}

func (k *keyPlan) puts() bool {
	return k.write.Kind == controller.OpPut || k.write.Kind == controller.OpPutEphemeral
}

func newPlan(s *Store, ops []controller.Op) *plan {
	p := &plan{store: s}
	byKey := make(map[string]*keyPlan, len(ops))
	for _, op := range ops {
		k := byKey[op.Key]
		if k == nil {
			k = &keyPlan{key: op.Key, path: s.path(op.Key)}
			byKey[op.Key], p.keys = k, append(p.keys, k)
		}
		if op.Kind == controller.OpCheck {
			k.expected = append(k.expected, op.Version)
		} else {
			k.write, k.removes = op, k.removes || op.Kind != controller.OpPut
		}
	}
	return p
}

func (p *plan) conflict() error {
	for _, k := range p.keys {
		for _, expected := range k.expected {
			if found := versionOf(k.found); found != expected {
				return fmt.Errorf("%w: key %q has version %d, not %d", controller.ErrConflict, k.key, found, expected)
			}
		}
	}
	return nil
}

// steps returns the multi, as the library takes it. The first step is the root's. Each key that was
// found has a step that fails if it has gone since.
func (p *plan) steps(rootVersion int32) ([]any, error) {
	steps := []any{&zk.CheckVersionRequest{Path: p.store.root, Version: rootVersion}}
	size := envelopeBytes + stepBytes + len(p.store.root) + valueBytes + len(format)
	for _, k := range p.keys {
		add := func(step any, extraBytes int) {
			steps, size = append(steps, step), size+stepBytes+len(k.path)+extraBytes
		}
		if k.write.Kind != 0 {
			steps[0] = &zk.SetDataRequest{Path: p.store.root, Data: []byte(format), Version: rootVersion}
		}
		value, creates := k.write.Value, k.puts()
		switch {
		case k.found == nil:
		case k.write.Kind == 0:
			add(&zk.CheckVersionRequest{Path: k.path, Version: k.found.Version}, 0)
		case k.removes || k.found.EphemeralOwner != 0: // A znode's owner cannot be changed.
			add(&zk.DeleteRequest{Path: k.path, Version: k.found.Version}, 0)
		default:
			add(&zk.SetDataRequest{Path: k.path, Data: value, Version: k.found.Version}, valueBytes+len(value))
			creates = false
		}
		if creates {
			create := &zk.CreateRequest{Path: k.path, Data: value, Acl: p.store.acl}
			if k.write.Kind == controller.OpPutEphemeral {
				create.Flags = zk.FlagEphemeral
			}
			add(create, valueBytes+len(value)+aclBytes)
		}
	}
	if size > maxRequestBytes {
		return nil, fmt.Errorf("%w: transaction takes %d bytes in ZooKeeper, whose limit is %d: replace fewer ephemeral keys at once, or shorten the chroot",
			errcode.ErrInvalidConfig, size, maxRequestBytes)
	}
	return steps, nil
}
