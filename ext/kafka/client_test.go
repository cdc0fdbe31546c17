package kafka_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog/ext/kafka"
)

// client speaks the protocol on one connection, in the newest version served unless told otherwise.
type client struct {
	t *testing.T
	net.Conn
	sent    *int32
	version *int16
}

func newClient(t *testing.T, conn net.Conn) *client {
	t.Cleanup(func() { _ = conn.Close() })
	return &client{t: t, Conn: conn, sent: new(int32)}
}

// at returns the same connection, speaking one version.
func (c *client) at(version int16) *client {
	return &client{t: c.t, Conn: c.Conn, sent: c.sent, version: &version}
}

// frameOf gives a request a null client ID.
func frameOf(req kmsg.Request, correlation int32) []byte {
	return new(kmsg.RequestFormatter).AppendRequest(nil, req, correlation)
}

func newest[R kmsg.Request](req R) R {
	_, version := kafka.Versions(kmsg.Key(req.Key()))
	req.SetVersion(version)
	return req
}

func (c *client) write(b []byte) {
	c.t.Helper()
	_, err := c.Write(b)
	require.NoError(c.t, err)
}

// send returns the way to read the request's answer, which must be the next and well formed.
func (c *client) send(req kmsg.Request) (answer func() kmsg.Response) {
	c.t.Helper()
	if c.version != nil {
		req.SetVersion(*c.version)
	} else {
		newest(req)
	}
	*c.sent++
	correlation, resp := *c.sent, req.ResponseKind()
	c.write(frameOf(req, correlation))
	return func() kmsg.Response {
		c.t.Helper()
		c.receive(correlation, resp)
		return resp
	}
}

func (c *client) readFrame() ([]byte, error) {
	var size [4]byte
	if _, err := io.ReadFull(c, size[:]); err != nil {
		return nil, err
	}
	frame := make([]byte, binary.BigEndian.Uint32(size[:]))
	_, err := io.ReadFull(c, frame)
	return frame, err
}

func (c *client) receive(correlation int32, resp kmsg.Response) {
	c.t.Helper()
	what := fmt.Sprintf("%s version %d", kmsg.NameForKey(resp.Key()), resp.GetVersion())
	require.NoError(c.t, c.SetReadDeadline(time.Now().Add(10*time.Minute)))
	frame, err := c.readFrame()
	require.NoError(c.t, err, what)
	require.EqualValues(c.t, correlation, binary.BigEndian.Uint32(frame), what)
	body := frame[4:]
	if resp.IsFlexible() && kmsg.Key(resp.Key()) != kmsg.ApiVersions {
		require.Zero(c.t, body[0], "%s: header tags", what)
		body = body[1:]
	}
	require.NoError(c.t, resp.ReadFrom(body), what)
	require.True(c.t, bytes.Equal(body, resp.AppendTo(nil)), "%s has other bytes than its fields", what)
}

func (c *client) Request(_ context.Context, req kmsg.Request) (kmsg.Response, error) {
	c.t.Helper()
	return c.send(req)(), nil
}

// request is one whose answer is an R.
type request[R any] interface {
	RequestWith(context.Context, kmsg.Requestor) (R, error)
}

func ask[R any](c *client, req request[R]) R {
	c.t.Helper()
	resp, _ := req.RequestWith(c.t.Context(), c)
	return resp
}

// expect checks the outcome of a request.
func (c *client) expect(want string, req kmsg.Request, why ...any) {
	c.t.Helper()
	assert.Equal(c.t, want, outcome(c.send(req)()), why...)
}

func (c *client) must(req kmsg.Request) {
	c.t.Helper()
	require.Equal(c.t, "OK", outcome(c.send(req)()))
}

// endsWithin reports whether the server ends the connection in time, with no further reply.
func (c *client) endsWithin(d time.Duration) bool {
	c.t.Helper()
	_ = c.SetReadDeadline(time.Now().Add(d))
	n, err := c.Read(make([]byte, 1))
	return n == 0 && !os.IsTimeout(err)
}

// codeNames is the protocol's table of errors, as far as these tests meet it.
var codeNames = map[int64]string{
	1: "OFFSET_OUT_OF_RANGE", 2: "CORRUPT_MESSAGE", 3: "UNKNOWN_TOPIC_OR_PARTITION", 5: "LEADER_NOT_AVAILABLE", 6: "NOT_LEADER_OR_FOLLOWER",
	7: "REQUEST_TIMED_OUT", 10: "MESSAGE_TOO_LARGE", 12: "OFFSET_METADATA_TOO_LARGE", 14: "COORDINATOR_LOAD_IN_PROGRESS",
	15: "COORDINATOR_NOT_AVAILABLE", 16: "NOT_COORDINATOR", 17: "INVALID_TOPIC_EXCEPTION", 19: "NOT_ENOUGH_REPLICAS",
	20: "NOT_ENOUGH_REPLICAS_AFTER_APPEND", 21: "INVALID_REQUIRED_ACKS", 22: "ILLEGAL_GENERATION", 23: "INCONSISTENT_GROUP_PROTOCOL",
	24: "INVALID_GROUP_ID", 25: "UNKNOWN_MEMBER_ID", 26: "INVALID_SESSION_TIMEOUT", 27: "REBALANCE_IN_PROGRESS",
	29: "TOPIC_AUTHORIZATION_FAILED", 30: "GROUP_AUTHORIZATION_FAILED", 31: "CLUSTER_AUTHORIZATION_FAILED", 33: "UNSUPPORTED_SASL_MECHANISM",
	34: "ILLEGAL_SASL_STATE", 35: "UNSUPPORTED_VERSION", 36: "TOPIC_ALREADY_EXISTS", 37: "INVALID_PARTITIONS", 38: "INVALID_REPLICATION_FACTOR",
	39: "INVALID_REPLICA_ASSIGNMENT", 40: "INVALID_CONFIG", 42: "INVALID_REQUEST", 43: "UNSUPPORTED_FOR_MESSAGE_FORMAT", 44: "POLICY_VIOLATION",
	45: "OUT_OF_ORDER_SEQUENCE_NUMBER", 47: "INVALID_PRODUCER_EPOCH", 53: "TRANSACTIONAL_ID_AUTHORIZATION_FAILED", 56: "KAFKA_STORAGE_ERROR",
	58: "SASL_AUTHENTICATION_FAILED", 59: "UNKNOWN_PRODUCER_ID", 68: "NON_EMPTY_GROUP", 69: "GROUP_ID_NOT_FOUND", 70: "FETCH_SESSION_ID_NOT_FOUND",
	74: "FENCED_LEADER_EPOCH", 75: "UNKNOWN_LEADER_EPOCH", 76: "UNSUPPORTED_COMPRESSION_TYPE", 78: "OFFSET_NOT_AVAILABLE", 79: "MEMBER_ID_REQUIRED",
	80: "PREFERRED_LEADER_NOT_AVAILABLE", 82: "FENCED_INSTANCE_ID", 83: "ELIGIBLE_LEADERS_NOT_AVAILABLE", 84: "ELECTION_NOT_NEEDED",
	85: "NO_REASSIGNMENT_IN_PROGRESS", 86: "GROUP_SUBSCRIBED_TO_TOPIC", 87: "INVALID_RECORD", 100: "UNKNOWN_TOPIC_ID", 114: "MISMATCHED_ENDPOINT_TYPE",
}

// outcome names the different errors in an answer or a part of one, in order, or is "OK".
func outcome(answer any) string {
	var names []string
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		switch v = reflect.Indirect(v); {
		case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
			for i := range v.Len() {
				walk(v.Index(i))
			}
		case v.Kind() == reflect.Struct:
			if code := v.FieldByName("ErrorCode"); code.IsValid() && code.Int() != 0 {
				if name := cmp.Or(codeNames[code.Int()], fmt.Sprint("error ", code.Int())); !slices.Contains(names, name) {
					names = append(names, name)
				}
			}
			for i := range v.NumField() {
				walk(v.Field(i))
			}
		}
	}
	walk(reflect.ValueOf(answer))
	return cmp.Or(strings.Join(names, " "), "OK")
}
