package raftstore

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"time"

	"github.com/replog/replog/log"
)

// The reserve is a file that only takes up room. A voter whose disk is full needs some to elect a
// leader and to register its node, without which nothing can be read, and to record the deletion
// that would free the disk. It is given up in small steps, since other writers take what is left over.
const (
	reserveName      = "reserve"
	reserveBytes     = 256 << 10
	reserveStepBytes = 4 << 10
	refillInterval   = 5 * time.Second
)

// refillReserve makes the reserve whole, or as large as it can be for now.
func (d *disk) refillReserve() {
	if d.reserveWhole || time.Since(d.reserveTouched) < refillInterval {
		return
	}
	d.reserveTouched = time.Now()
	f, err := d.storage.Open(d.path(reserveName))
	if errors.Is(err, fs.ErrNotExist) {
		f, err = d.storage.Create(d.path(reserveName))
	}
	if err != nil {
		return
	}
	size, err := f.Size()
	if err == nil && size < reserveBytes {
		filler := make([]byte, reserveBytes-size)
		_, _ = rand.Read(filler) // A file system that compresses would keep no room for zeros.
		_, err = f.WriteAt(filler, size)
	}
	d.reserveWhole = errors.Join(err, f.Close()) == nil
}

// withReserve repeats a write that finds no room for as long as the reserve has some to give.
func (d *disk) withReserve(write func() error) error {
	for {
		if err := write(); !errors.Is(err, log.ErrStorageFull) || !d.shrinkReserve() {
			return err
		}
	}
}

func (d *disk) shrinkReserve() bool {
	f, err := d.storage.Open(d.path(reserveName))
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	d.reserveWhole, d.reserveTouched = false, time.Now()
	size, err := f.Size()
	return err == nil && size > 0 && f.Truncate(max(size-reserveStepBytes, 0)) == nil
}
