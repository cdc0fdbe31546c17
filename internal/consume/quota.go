package consume

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/replog/replog/log"
)

// stuckAfter is how long a handler may take over one record before its partition has to give back
// memory that is the others'.
const stuckAfter = time.Second

// quota returns how much to fetch at a time for each partition under Serve, and otherwise 0. A
// partition holds at most two such amounts, so a slow one takes no room from the others, unless its
// batches are larger than that.
func (r *Reader) quota() int {
	if r.service == nil {
		return 0
	}
	partitions := 0
	for _, f := range r.fetchers {
		partitions += len(f.cursors)
	}
	return max(r.cfg.PrefetchBytes/(2*max(partitions, 1)), 1)
}

// shedStuck lets go of the batches of partitions that hold more than their part, and whose handlers
// have not returned since it last looked. They are fetched again when those do.
func (r *Reader) shedStuck(now time.Time, quota int) {
	if now.Sub(r.service.swept) < stuckAfter {
		return
	}
	r.service.swept = now
	for c := range r.cursors {
		if c.unfinished && c.sweptAt == c.taken.At && c.queuedBytes > 2*quota {
			r.rewind(c)
			c.shed, c.taker.decoded, c.taker.dirty = true, nil, 0
		}
		c.sweptAt = c.taken.At
	}
}

// detach returns a copy of a record that does not keep its batch alive.
func detach(r log.Record) log.Record {
	r.Key, r.Value, r.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), slices.Clone(r.Headers)
	for i, h := range r.Headers {
		r.Headers[i] = log.Header{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)}
	}
	return r
}
