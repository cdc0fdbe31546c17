package rpc

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/errcode"
)

func inCluster(id string) Options { return Options{Cluster: func() string { return id }} }

func TestClustersMustMatchOnceBothAreKnown(t *testing.T) {
	withServer(t, inCluster("blue"), func(t *testing.T, f *fixture) {
		assert.NoError(t, f.echoError(f.newClient(inCluster("blue")), 0))
		assert.NoError(t, f.echoError(f.newClient(inCluster("")), 0))
		err := f.echoError(f.newClient(inCluster("green")), 0)
		assertNotSent(t, err, errcode.ErrWrongCluster)
		assert.ErrorContains(t, err, `cluster "blue" and this side to "green"`)
	})
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		assert.NoError(t, f.echoError(f.newClient(inCluster("green")), 0))
	})
}

func TestServerTakesALaterReleaseOnlyIfItStillSpeaksThisVersion(t *testing.T) {
	for _, tc := range []struct {
		oldest  int
		cluster string
		want    error
	}{
		{newestVersion, "blue", nil},
		{newestVersion + 1, "blue", ErrIncompatible},
		{newestVersion, "green", errcode.ErrWrongCluster},
	} {
		withServer(t, inCluster("blue"), func(t *testing.T, f *fixture) {
			conn, err := f.Host("raw").Dial(t.Context(), serverAddr)
			require.NoError(t, err)
			e := newEndpoint(inCluster(tc.cluster))
			own := e.hello()
			own.MinVersion, own.MaxVersion = tc.oldest, newestVersion+5
			require.NoError(t, e.writeHello(conn, own))
			peer, err := e.readHello(conn)
			require.NoError(t, err)
			assert.ErrorIs(t, agree(own, peer), tc.want)

			_, err = conn.Read(make([]byte, 1)) // a ping, unless the server hung up
			assert.Equal(t, tc.want == nil, err == nil)
		})
	}
}

func TestServerDropsStrangersAndThoseWhoNeverGreet(t *testing.T) {
	for text, want := range map[string]time.Duration{"GET / HTTP/1.1\r\n": 0, "rrpc\x00\x01\xc1": 0, "rrpc\xff\xff": idle, "": idle} {
		withServer(t, Options{}, func(t *testing.T, f *fixture) {
			conn, err := f.Host("raw").Dial(t.Context(), serverAddr)
			require.NoError(t, err)
			_, err = conn.Write([]byte(text))
			require.NoError(t, err)
			start := time.Now()
			answer, err := io.ReadAll(conn)
			require.NoError(t, err)
			assert.Empty(t, answer)
			assert.Equal(t, want, time.Since(start), "%q", text)
		})
	}
}

func TestDialExplainsAnAddressThatIsNotANodes(t *testing.T) {
	withServer(t, Options{}, func(t *testing.T, f *fixture) {
		l, err := f.Host("web").Listen("web:80")
		require.NoError(t, err)
		go func() {
			conn, _ := l.Accept()
			_, _ = conn.Write([]byte("HTTP/1.1 400 Bad Request\r\n"))
		}()
		_, err = Dial(t.Context(), f.Host("client"), "web:80", Options{})
		assertNotSent(t, err, ErrIncompatible)
		assert.ErrorContains(t, err, "HTTP/1")
	})
}
