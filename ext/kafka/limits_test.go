package kafka_test

import (
	"encoding/binary"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog/ext/kafka"
	"github.com/replog/replog/transport"
)

const (
	tightConnections = 20
	tightBytes       = 256 << 10
)

// tight is a further server on node 1, with small limits.
type tight struct {
	*kafka.Server
	t       *testing.T
	network *transport.Network
}

func (f *fixture) tight(edits ...func(*kafka.Config)) tight {
	s := tight{t: f.t, network: transport.NewNetwork()}
	cfg := kafka.Config{Name: "tight", Addr: "tight:1", Transport: s.network.Host("tight"), Logger: slog.New(slog.DiscardHandler)}
	for _, edit := range edits {
		edit(&cfg)
	}
	var err error
	s.Server, err = kafka.ServeWithin(f.Node(1), cfg, tightConnections, tightBytes)
	require.NoError(f.t, err)
	f.t.Cleanup(func() {
		assert.NoError(f.t, s.Close())
		assert.Empty(f.t, s.InUse(), "after Close")
	})
	return s
}

func (s tight) dial() *client {
	conn, err := s.network.Host("client").Dial(s.t.Context(), s.Addr())
	require.NoError(s.t, err)
	return newClient(s.t, conn)
}

func (s tight) inUse() []string {
	synctest.Wait()
	return s.InUse()
}

// sized puts its size in front of a frame.
func sized(frame []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)
}

// declaring is the start of a request of so many bytes.
func declaring(size uint32, req kmsg.Request) []byte {
	return with(frameOf(newest(req), 1)[:14], func(b []byte) { binary.BigEndian.PutUint32(b, size) })
}

func TestBadRequestEndsItsConnectionAlone(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		s := f.tight()
		bystander := s.dial()
		ends := func(input []byte, why ...any) {
			c := s.dial()
			_, _ = c.Write(input)
			assert.True(t, c.endsWithin(time.Second), why...)
			_ = c.Close()
			assert.Empty(t, s.inUse(), why...)
		}
		for why, input := range map[string][]byte{
			"HTTP":                    []byte("GET / HTTP/1.1\r\n\r\n"),
			"empty frame":             sized(nil),
			"negative size":           declaring(1<<32-1, metadata()),
			"oversized":               declaring(3<<20, metadata()),
			"oversized produce":       declaring(67<<20, produce("orders", 0, nil)),
			"large but for records":   frameOf(newest(produce(strings.Repeat("t", 2<<20), 0, nil)), 1),
			"too many entries":        frameOf(newest(&kmsg.DescribeGroupsRequest{Groups: make([]string, 200_001)}), 1),
			"unknown API":             sized([]byte{0x7f, 0, 0, 0, 0, 0, 0, 1, 0, 0}),
			"negative API":            sized([]byte{0xff, 0xff, 0, 0, 0, 0, 0, 1, 0, 0}),
			"too new":                 frameOf(&kmsg.MetadataRequest{Version: 13}, 1),
			"too old":                 frameOf(&kmsg.FetchRequest{Version: 3}, 1),
			"long client ID":          sized([]byte{0, 3, 0, 0, 0, 0, 0, 1, 0x7f, 0xff}),
			"countless topics":        sized([]byte{0, 3, 0, 0, 0, 0, 0, 1, 0, 0, 0x7f, 0xff, 0xff, 0xff}),
			"countless header tags":   sized([]byte{0, 3, 0, 12, 0, 0, 0, 1, 0, 0, 0xff, 0xff, 0xff, 0xff, 0x07}),
			"countless tags in body":  sized([]byte{0, 16, 0, 3, 0, 0, 0, 1, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, 0x0f}),
			"countless produce items": sized([]byte{0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0x7f, 0xff, 0xff, 0xff}),
		} {
			ends(input, why)
		}
		for key, row := range samples(member{group: "live"}) {
			frame := frameOf(newest(row.request), 1)[4:]
			for n := 8; n < len(frame); n++ {
				ends(sized(frame[:n]), "%s cut to %d of %d bytes", key.Name(), n, len(frame))
			}
		}
		assert.Zero(t, bystander.offset("orders", -1).Offset)

		answer := bystander.send(produce("orders", 0, batchOf("a")))
		bystander.write(sized(nil))
		assert.Equal(t, "OK", outcome(answer()), "what came before is answered")
		assert.True(t, bystander.endsWithin(time.Second))
	})
}

// swell calls visit with each array of a request in turn made n long, of copies of its first element
// and then of blank ones.
func swell(v reflect.Value, n int, visit func()) {
	switch v = reflect.Indirect(v); {
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			swell(v.Field(i), n, visit)
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		before := reflect.ValueOf(v.Interface())
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		visit()
		if before.Len() > 0 {
			for i := range n {
				v.Index(i).Set(before.Index(0))
			}
			visit()
		}
		if v.Set(before); v.Len() > 0 {
			swell(v.Index(0), n, visit)
		}
	}
}

func TestRepeatingAnItemDoesNotMultiplyALargeAnswer(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		c, rows := f.sampled()
		c.must(createPartitions("orders", 16))
		s := f.tight()
		c = s.dial()
		const n, entryBytes = 100, 512 // what an item of a request is charged
		for key, row := range rows {
			c.reset()
			swell(reflect.ValueOf(row.request), n, func() {
				if key == kmsg.Fetch { // Records have limits of their own.
					c.must(deleteRecords("orders", -1))
				}
				resp := c.send(row.request)()
				items := kafka.Entries(row.request)
				assert.LessOrEqual(t, len(resp.AppendTo(nil)), items*entryBytes, key.Name())
				assert.LessOrEqual(t, kafka.Entries(resp), items+100, key.Name())
				assert.Empty(t, s.inUse(), key.Name())
			})
		}
	})
}

// nestedBytes is the size of one element at each level of a type's largest nest of arrays.
func nestedBytes(t reflect.Type) (most int) {
	switch t.Kind() {
	case reflect.Pointer:
		return nestedBytes(t.Elem())
	case reflect.Slice:
		return int(t.Elem().Size()) + nestedBytes(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			most = max(most, nestedBytes(field.Type))
		}
	}
	return most
}

// kmsg allocates an array as soon as its count fits the bytes that are left, at every level.
func TestLyingCountsMakeAtMost200BytesOfOne(t *testing.T) {
	for _, key := range kafka.Keys() {
		assert.LessOrEqual(t, nestedBytes(reflect.TypeOf(key.Request())), 200, key.Name())
	}
}
