package group

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/consume"
	"github.com/replog/replog/replica"
)

// sizePrefix begins the metadata of offsets, unless Start is the beginning anyway. The number after
// it is the size of the topic's origin. Without it, a partition that was added could not be told
// from one whose start another member has yet to commit.
const sizePrefix = "replog.partitions="

// origin is a topic as it was when reading began. Start is for its partitions only: any other is
// newer, and is read whole. It is zero for a topic that did not exist.
type origin struct {
	id   replica.TopicID
	size int
}

func originOf(t *replica.Topic) origin {
	if t == nil {
		return origin{}
	}
	return origin{t.ID, len(t.Partitions)}
}

// origins go by topic name. Until a group has committed its starts, a member that has just come
// knows them only from the others: each sends its sizes with its subscription, and the leader
// returns the least with the assignment.
type origins map[string]origin

// encode returns the sizes of the named topics, as sizePrefix and then "a:3,b:0".
func (o origins) encode(names []string) []byte {
	if len(names) == 0 {
		return nil
	}
	pairs := make([]string, len(names))
	for i, name := range names {
		pairs[i] = fmt.Sprint(name, ":", o[name].size)
	}
	return []byte(sizePrefix + strings.Join(pairs, ","))
}

// decodeOrigins returns nothing for another kind of client's data.
func decodeOrigins(data []byte) origins {
	decoded := origins{}
	if pairs, ours := strings.CutPrefix(string(data), sizePrefix); ours {
		for pair := range strings.SplitSeq(pairs, ",") {
			name, digits, _ := strings.Cut(pair, ":")
			if n, err := strconv.Atoi(digits); err == nil {
				decoded[name] = origin{size: n}
			}
		}
	}
	return decoded
}

// leastOrigins returns the smallest size that any member has for each topic.
func leastOrigins(members []coordinator.Member) origins {
	least := origins{}
	for _, member := range members {
		for name, o := range decodeOrigins(subscriptionOf(member).UserData) {
			if known, ok := least[name]; !ok || o.size < known.size {
				least[name] = o
			}
		}
	}
	return least
}

// encodeFor is encode for the known topics of a share.
func (o origins) encodeFor(share []replica.TopicPartition) []byte {
	var names []string
	for _, tp := range share {
		if _, known := o[tp.Topic]; known {
			names = append(names, tp.Topic)
		}
	}
	slices.Sort(names)
	return o.encode(slices.Compact(names))
}

// lowerTo takes over the sizes that are smaller.
func (o origins) lowerTo(others origins) {
	for name, other := range others {
		if own, ok := o[name]; ok && other.size < own.size {
			o[name] = origin{own.id, other.size}
		}
	}
}

// groupOrigins returns a function for a topic as it was when the group began to read it. In doubt
// its size is too low, which repeats records rather than skipping them.
func (m *Member) groupOrigins(committed map[replica.TopicPartition]coordinator.Offset) func(topic string) origin {
	noted := origins{}
	for tp, o := range committed {
		digits, ours := strings.CutPrefix(o.Metadata, sizePrefix)
		n, err := strconv.Atoi(digits)
		if !ours || err != nil {
			if n = 0; m.cfg.Start == consume.Nowhere() {
				continue // failing skips nothing
			}
		}
		switch least, ok := noted[tp.Topic]; {
		case ok && least.id != o.TopicID:
			noted[tp.Topic] = origin{}
		case !ok || n < least.size:
			noted[tp.Topic] = origin{o.TopicID, n}
		}
	}
	return func(topic string) origin {
		if o, ok := noted[topic]; ok {
			return o
		}
		return m.first[topic]
	}
}
