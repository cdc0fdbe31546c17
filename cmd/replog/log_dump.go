package main

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/replog/replog/log"
)

const dumpBufferBytes = 64 << 10

// dumper prints logs as it reads them.
type dumper struct {
	*app
	from    int64
	batches bool
	out     bytes.Buffer
}

func (a *app) logDump() *cobra.Command {
	d := dumper{app: a}
	cmd := leaf("dump PATH...", "Print the records of logs")
	cmd.Long = cmd.Short + ", including any that were never committed.\n\n" + logPathHelp
	cmd.Flags().Var(value(&d.from, "OFFSET", parseOffset), "from-offset", "leave out what is before this offset")
	cmd.Flags().BoolVar(&d.batches, "batches", false, "also print each batch's header")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		dirs, err := a.findLogs(paths)
		if err != nil {
			return err
		}
		reports := make([]logReport, len(dirs))
		for i, dir := range dirs {
			if reports[i], err = d.dump(cmd.Context(), dir); err != nil {
				return err
			}
		}
		return a.reportDamage(reports)
	}
	return cmd
}

func (d *dumper) dump(ctx context.Context, dir string) (logReport, error) {
	if !d.json {
		fmt.Fprintf(&d.out, "log %s\n", escape(dir))
	}
	report, err := d.inspect(ctx, dir, func(b log.Batch) error {
		if !d.batches || b.NextOffset() <= d.from {
			return nil
		}
		return d.batch(dir, b)
	}, func(r log.Record) error {
		if r.Offset < d.from {
			return nil
		}
		return d.record(dir, r)
	})
	if err != nil {
		return report, err
	}
	return report, d.flush(0)
}

// flush writes out what is buffered, if that is more than keep.
func (d *dumper) flush(keep int) (err error) {
	if d.out.Len() > keep {
		_, err = d.out.WriteTo(d.stdout)
	}
	return err
}

func (d *dumper) emitJSON(v any) error {
	if err := appendJSON(&d.out, v, ""); err != nil {
		return err
	}
	return d.flush(dumpBufferBytes)
}

func (d *dumper) batch(dir string, b log.Batch) error {
	p := b.Producer()
	if d.json {
		return d.emitJSON(fields{"log": dir, "batch": fields{
			"base_offset": b.BaseOffset(), "next_offset": b.NextOffset(), "records": b.Count(), "bytes": len(b),
			"leader_epoch": b.LeaderEpoch(), "compression": b.Compression().String(),
			"producer_id": strconv.FormatInt(p.ID, 10), "producer_epoch": p.Epoch, "sequence": p.Sequence,
		}})
	}
	fmt.Fprintf(&d.out, "batch offsets=%d-%d records=%d bytes=%d leader-epoch=%d compression=%v producer=%d producer-epoch=%d sequence=%d\n",
		b.BaseOffset(), b.NextOffset()-1, b.Count(), len(b), b.LeaderEpoch(), b.Compression(), p.ID, p.Epoch, p.Sequence)
	return d.flush(dumpBufferBytes)
}

func (d *dumper) record(dir string, r log.Record) error {
	t := time.UnixMilli(r.UnixMilli)
	if d.json {
		return d.emitJSON(struct {
			Log string `json:"log"`
			recordJSON
		}{dir, newRecordJSON(r.Offset, t, r.Key, r.Value, r.Headers)})
	}
	fmt.Fprintf(&d.out, "%8d  %s  key=%s value=%s", r.Offset, t.UTC().Format(timeLayout), quoted(r.Key), quoted(r.Value))
	for _, h := range r.Headers {
		fmt.Fprintf(&d.out, " header=%q:%s", h.Key, quoted(h.Value))
	}
	d.out.WriteByte('\n')
	return d.flush(dumpBufferBytes)
}

func quoted(data []byte) string {
	if data == nil {
		return "null"
	}
	return strconv.Quote(string(data))
}
