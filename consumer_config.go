package replog

import (
	"cmp"
	"fmt"
	"time"

	"github.com/replog/replog/internal/consume"
	"github.com/replog/replog/replica"
)

// ConsumerConfig says what a consumer reads. Set either Topics or Partitions.
type ConsumerConfig struct {
	// Topics are read whole. They need not exist yet.
	Topics []string
	// Partitions are read instead of Topics. For one that does not exist, Poll returns
	// ErrUnknownTopic once and then waits for it.
	Partitions []TopicPartition
	// Start is where to begin. It is looked up soon after NewConsumer returns; to begin exactly
	// "now", Seek to Client.EndOffset. Topics and partitions that are created later are read from
	// their beginning. Default: Earliest.
	Start StartPoint
	// OutOfRange is where to go on from a position that is before a partition's start or past its
	// end, once Poll has reported it. Default: Earliest.
	OutOfRange StartPoint
	// PrefetchBytes bounds what is fetched ahead of Poll, give or take a batch for each leader. It
	// also bounds, give or take a batch, the decompressed size of what one Poll returns.
	// Default: 16 MiB.
	PrefetchBytes int
	// MaxPollRecords bounds the number of records that one Poll returns. Default: 1024.
	MaxPollRecords int
}

// StartPoint is a place in a partition that its leader looks up. The zero value is Earliest.
type StartPoint struct {
	start   consume.Start
	nowhere bool
}

// Earliest is the place before a partition's first record.
func Earliest() StartPoint { return StartPoint{} }

// Latest is the place after a partition's last committed record.
func Latest() StartPoint { return StartPoint{start: consume.Latest()} }

// AtTime is the place before the first record dated t or later, or Latest if there is none.
func AtTime(t time.Time) StartPoint { return StartPoint{start: consume.AtTime(t.UnixMilli())} }

// NoReset is for ConsumerConfig.OutOfRange, and leaves the position where it is. Poll then returns
// ErrOffsetOutOfRange about once a second, between the other partitions' records, until a Seek.
func NoReset() StartPoint { return StartPoint{nowhere: true} }

func (cfg ConsumerConfig) withDefaults() ConsumerConfig {
	cfg.PrefetchBytes = cmp.Or(cfg.PrefetchBytes, 16<<20)
	cfg.MaxPollRecords = cmp.Or(cfg.MaxPollRecords, 1024)
	return cfg
}

func (cfg ConsumerConfig) validate() error {
	switch {
	case (len(cfg.Topics) == 0) == (len(cfg.Partitions) == 0):
		return fmt.Errorf("%w: a consumer needs either Topics or Partitions, and has %d and %d", ErrInvalidConfig, len(cfg.Topics), len(cfg.Partitions))
	case cfg.Start.nowhere:
		return fmt.Errorf("%w: NoReset is for OutOfRange; Start takes Earliest, Latest or AtTime", ErrInvalidConfig)
	case cfg.PrefetchBytes < 0 || cfg.MaxPollRecords < 0:
		return fmt.Errorf("%w: PrefetchBytes is %d and MaxPollRecords %d: neither can be negative", ErrInvalidConfig, cfg.PrefetchBytes, cfg.MaxPollRecords)
	}
	for _, name := range cfg.Topics {
		if err := replica.ValidateTopicName(name); err != nil {
			return err
		}
	}
	for _, tp := range cfg.Partitions {
		if err := checkPartition(tp); err != nil {
			return err
		}
	}
	return nil
}
