package kafka_test

import (
	"bytes"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog/ext/kafka"
	"github.com/replog/replog/log"
)

// someMember in a fuzzed request stands for the ID of the member of group "live".
const someMember = "MEMBER"

// FuzzRequest sends a node a request with a sound header and any body, and then any bytes.
func FuzzRequest(f *testing.F) {
	rows := samples(member{group: "live", id: someMember, generation: 1})
	for _, key := range kafka.Keys() {
		req := newest(rows[key].request)
		f.Add(int16(key), req.GetVersion(), req.AppendTo(nil), []byte{})
	}
	f.Add(int16(kmsg.Metadata), int16(0), make([]byte, 4), frameOf(&kmsg.ApiVersionsRequest{}, 2))
	f.Fuzz(func(t *testing.T, key, version int16, body, tail []byte) {
		onOne(t, func(t *testing.T, f *fixture) {
			s := f.tight()
			bystander := s.dial()
			bystander.must(produce("orders", 0, batchOf("first")))
			bystander.must(createTopic("old", 1, 1))
			header := []byte{byte(key >> 8), byte(key), byte(version >> 8), byte(version), 0, 0, 0, 1, 0xff, 0xff}
			req := kmsg.RequestForKey(key)
			if req != nil {
				if req.SetVersion(version); req.IsFlexible() {
					header = append(header, 0)
				}
				body = f.deepen(req, slices.Clone(body))
			}

			c := s.dial()
			c.write(append(sized(append(header, body...)), tail...))
			_ = c.SetReadDeadline(time.Now().Add(time.Second))
			if reply, err := c.readFrame(); err == nil && req != nil && kmsg.Key(key) != kmsg.ApiVersions && len(tail) == 0 {
				require.NoError(t, req.ResponseKind().ReadFrom(reply[len(header)-6:]))
			}
			_, _ = io.Copy(io.Discard, c)
			require.NoError(t, c.Close())
			pass(time.Second)
			bystander.must(metadata())
		})
	})
}

// deepen helps a body past the checks that chance cannot pass, and keeps new topics small.
func (f *fixture) deepen(req kmsg.Request, body []byte) []byte {
	if bytes.Contains(body, []byte("live")) {
		id := f.coordinator("live").found("live").id
		body = bytes.ReplaceAll(body, []byte("\x07"+someMember), append([]byte{byte(len(id) + 1)}, id...))
		body = bytes.ReplaceAll(body, []byte("\x06"+someMember), append([]byte{byte(len(id))}, id...))
	}
	if req.ReadFrom(body) != nil {
		return body
	}
	const few = 8
	switch req := req.(type) {
	case *kmsg.ProduceRequest:
		for _, t := range req.Topics {
			for _, p := range t.Partitions {
				batch := log.Batch(p.Records) // which is part of body
				batch.SetProducer(batch.Producer())
			}
		}
	case *kmsg.CreateTopicsRequest:
		for i := range req.Topics {
			req.Topics[i].NumPartitions = min(req.Topics[i].NumPartitions, few)
		}
		return req.AppendTo(nil)
	case *kmsg.CreatePartitionsRequest:
		for i := range req.Topics {
			req.Topics[i].Count = min(req.Topics[i].Count, few)
		}
		return req.AppendTo(nil)
	}
	return body
}
