package log_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/replog/replog/log"
)

// A Log works alone as a commit log: write, sync, and replay after a restart.
func Example() {
	dir, err := os.MkdirTemp("", "commits")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = os.RemoveAll(dir) }()

	if err := errors.Join(commit(dir, "debit 10", "credit 10"), commit(dir, "debit 5"), replay(dir)); err != nil {
		fmt.Println(err)
	}
	// Output:
	// 0 debit 10
	// 1 credit 10
	// 2 debit 5
}

// commit stores the entries, all or none.
func commit(dir string, entries ...string) (err error) {
	l, err := log.Open(context.Background(), dir, log.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()

	var builder log.Builder
	for _, entry := range entries {
		builder.Add(log.Record{Value: []byte(entry)})
	}
	batch, err := builder.Finish(nil, log.NoCompression, nil)
	if err != nil {
		return err
	}
	const leaderEpoch = 1 // A lone writer never needs another.
	if _, err := l.Append(batch, leaderEpoch); err != nil {
		return err
	}
	return l.Sync()
}

func replay(dir string) (err error) {
	l, err := log.Open(context.Background(), dir, log.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()

	codec := log.NewCodec()
	var data []byte
	for offset := l.Start(); offset < l.End(); {
		if len(data) == 0 {
			if data, err = l.Read(nil, offset, l.End(), 1<<20); err != nil {
				return err
			}
		}
		var batch log.Batch
		if batch, data, err = log.NextBatch(data); err != nil {
			return err
		}
		for record, err := range codec.Records(batch) {
			if err != nil {
				return err
			}
			fmt.Println(record.Offset, string(record.Value))
		}
		offset = batch.NextOffset()
	}
	return nil
}
