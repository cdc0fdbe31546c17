package kafka

import (
	"time"

	"github.com/replog/replog/log"
)

const (
	// maxStructureBytes bounds a request, not counting the records of a Produce.
	maxStructureBytes = 2 << 20
	// maxProduceBytes leaves room for the largest batch that a topic can allow.
	maxProduceBytes = log.MaxBatchBytes + maxStructureBytes
	// maxGreetingBytes bounds the requests of a client that has not authenticated.
	maxGreetingBytes = allowanceBytes
	// maxEntries bounds the topics, partitions and other items of one request.
	maxEntries = 200_000
	// maxFetchBytes bounds the records of one reply, but for its first batch.
	maxFetchBytes = 16 << 20
	// maxPipelined is how many Produce requests of one connection may await their replicas.
	maxPipelined = 32
	// maxSurveys is how many replies of unknown size may be gathered at once.
	maxSurveys = 8
	// maxCreations bounds the topics of one CreateTopics, since each is answered with all its settings.
	maxCreations = 10_000

	// greetingTimeout is for the TLS handshake and SASL together.
	greetingTimeout = 30 * time.Second
	// idleTimeout is Kafka's own, which clients stay below.
	idleTimeout = 10 * time.Minute
	// A request that has begun, and a reply, must move by progressBytes in each progressTimeout.
	progressTimeout = 30 * time.Second
	progressBytes   = 1 << 20
	// defaultTimeout is for calls that state none, and maxTimeout cuts those that do.
	defaultTimeout = 30 * time.Second
	maxTimeout     = 5 * time.Minute
)

// limits are what all the connections of a Server share.
type limits struct {
	connections                          int64
	frameBytes, requestBytes, replyBytes int64 // as type memory describes
}

func defaultLimits() limits {
	return limits{connections: 4096, frameBytes: 128 << 20, requestBytes: 128 << 20, replyBytes: 128 << 20}
}
