package replog

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/replog/replog/internal/produce"
	"github.com/replog/replog/log"
)

// Compression names the codec that a batch's records are compressed with.
type Compression = log.Compression

// The codecs are Kafka's. Consumers read all of them without being told.
const (
	NoCompression = log.NoCompression
	Gzip          = log.Gzip
	Snappy        = log.Snappy
	LZ4           = log.LZ4
	Zstd          = log.Zstd
)

// NoRetries is the MaxRetries at which a batch gets one attempt.
const NoRetries = -1

// ProducerConfig holds a producer's settings. A zero field means the default.
type ProducerConfig struct {
	// Acks says who must have a record before it is acknowledged. Default: AcksAll. With AcksNone
	// a record can be lost without an error, and a batch that may have arrived is not sent again.
	Acks Acks
	// DeliveryTimeout is how long a batch is tried, counted from the end of its Linger. A record
	// shares the deadline of its batch, which may be up to a tenth of this nearer. It also bounds
	// a send's wait for metadata. Default: 2 minutes.
	DeliveryTimeout time.Duration
	// MaxRetries, if positive, is how often a batch is sent again before it fails. Waiting for a
	// partition to get a leader does not count. Default: only DeliveryTimeout ends the retries.
	// See also NoRetries.
	MaxRetries int
	// RetryBackoff is the pause after a first failure. It doubles with each further one, to at
	// most 16 times this, and new metadata cuts it short. Default: 5 ms.
	RetryBackoff time.Duration
	// Linger is how long a batch that is not full waits for more records. Default: none. Records
	// that are sent while a request is under way are batched in any case.
	Linger time.Duration
	// BufferBytes bounds the memory of the batches that await their outcome; sends wait for room.
	// No partition takes more than half, and no batch more than a sixteenth, except that a single
	// message is always taken once its partition is empty and any room is left. Default: 64 MiB.
	BufferBytes int
	// Compression is applied to each batch that it makes smaller. The topic's MaxBatchBytes is
	// checked against the size before compression. Default: NoCompression.
	Compression Compression
	// Partitioner places the messages that name no partition. Default: PartitionByKey.
	Partitioner Partitioner
}

func (c ProducerConfig) validate() error {
	var problem string
	switch {
	case c.Acks != AcksAll && c.Acks != AcksLeader && c.Acks != AcksNone:
		problem = fmt.Sprintf("Acks is %d; use AcksAll, AcksLeader or AcksNone", c.Acks)
	case c.DeliveryTimeout < 0:
		problem = fmt.Sprintf("DeliveryTimeout is %v; it must not be negative", c.DeliveryTimeout)
	case c.MaxRetries < NoRetries:
		problem = fmt.Sprintf("MaxRetries is %d; use a count, NoRetries, or 0 for no limit", c.MaxRetries)
	case c.RetryBackoff < 0:
		problem = fmt.Sprintf("RetryBackoff is %v; it must not be negative", c.RetryBackoff)
	case c.Linger < 0:
		problem = fmt.Sprintf("Linger is %v; it must not be negative", c.Linger)
	case c.BufferBytes < 0:
		problem = fmt.Sprintf("BufferBytes is %d; it must not be negative", c.BufferBytes)
	case c.Compression > Zstd:
		problem = fmt.Sprintf("Compression is %d; use NoCompression, Gzip, Snappy, LZ4 or Zstd", c.Compression)
	default:
		return nil
	}
	return fmt.Errorf("producer: %w: %s", ErrInvalidConfig, problem)
}

func (c ProducerConfig) withDefaults() produce.Config {
	partitioner := c.Partitioner
	if partitioner == nil {
		partitioner = PartitionByKey
	}
	return produce.Config{
		Acks:            c.Acks,
		DeliveryTimeout: cmp.Or(c.DeliveryTimeout, 2*time.Minute),
		MaxRetries:      max(cmp.Or(c.MaxRetries, math.MaxInt), 0),
		RetryBackoff:    cmp.Or(c.RetryBackoff, 5*time.Millisecond),
		Linger:          c.Linger,
		BufferBytes:     cmp.Or(c.BufferBytes, 64<<20),
		Compression:     c.Compression,
		Partitioner:     func(m produce.Message, partitions int) int32 { return partitioner(Message(m), partitions) },
	}
}
