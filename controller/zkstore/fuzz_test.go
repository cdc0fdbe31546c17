package zkstore

import (
	"bufio"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"path"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/errcode"
)

// FuzzAddressAndGreeting reads any text as an ensemble's address, and as all that a server says.
func FuzzAddressAndGreeting(f *testing.F) {
	for _, address := range []string{"zk1:2181", " zk1:2181, [::1]:2182/replog/orders ", "zk1:2181/", "zk1:2181/zookeeper", "user:secret@zk1:2181"} {
		f.Add(address)
	}
	for _, session := range []uint64{0, 7} {
		greeting := make([]byte, 4+36)
		binary.BigEndian.PutUint32(greeting, 36)
		binary.BigEndian.PutUint32(greeting[greetingTimeoutAt:], 6000)
		binary.BigEndian.PutUint64(greeting[greetingSessionAt:], session)
		f.Add(string(greeting) + "the next packet")
	}
	f.Add("HTTP/1.1 400 Bad Request\r\n\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		checkAddress(t, text)
		checkGreeting(t, text)
	})
}

func checkAddress(t *testing.T, address string) {
	cfg, err := ParseAddress(address)
	if strings.Contains(address, "@") {
		require.Equal(t, refuseCredentials("@"), err, "the refusal must not quote a password")
	}
	if err != nil {
		require.ErrorIs(t, err, errcode.ErrInvalidConfig)
		require.Zero(t, cfg)
		return
	}
	require.NotEmpty(t, cfg.Servers)
	if cfg.Chroot != "" {
		require.LessOrEqual(t, len(cfg.Chroot), maxChrootBytes)
		require.Equal(t, path.Join("/", cfg.Chroot), cfg.Chroot)
		require.NotEqual(t, "zookeeper", strings.Split(cfg.Chroot, "/")[1])
	}
	again, err := ParseAddress(cfg.String())
	require.NoError(t, err)
	require.Equal(t, cfg, again)
}

// addressOnly is as much of a connection as a socket needs for reading.
type addressOnly struct{ net.Conn }

func (addressOnly) RemoteAddr() net.Addr { return &net.TCPAddr{} }

// checkGreeting demands that the client library gets every byte after a sound greeting, and none otherwise.
func checkGreeting(t *testing.T, said string) {
	l := newLink(slog.New(slog.DiscardHandler))
	defer l.sever()
	s := &socket{Conn: addressOnly{}, in: bufio.NewReader(strings.NewReader(said)), link: l}
	passed, err := io.ReadAll(iotest.OneByteReader(s))
	if !s.greeted {
		require.Error(t, err)
		require.Empty(t, passed)
		require.Zero(t, l.timeout())
		return
	}
	require.NoError(t, err)
	require.Equal(t, said, string(passed))
	require.LessOrEqual(t, int64(binary.BigEndian.Uint32(passed)), int64(min(maxGreetingBytes, len(said)-4)))
	if binary.BigEndian.Uint64(passed[greetingSessionAt:]) == 0 {
		require.Zero(t, l.timeout(), "the session has expired")
		return
	}
	require.Positive(t, l.timeout())
	require.Equal(t, time.Duration(binary.BigEndian.Uint32(passed[greetingTimeoutAt:]))*time.Millisecond, l.timeout())
}
