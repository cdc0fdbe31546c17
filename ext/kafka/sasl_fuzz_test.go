package kafka

import (
	"bufio"
	"context"
	"crypto/pbkdf2"
	"crypto/subtle"
	"encoding/base64"
	"encoding/binary"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The server's only account. SCRAM has to escape its name.
const (
	fuzzedUser     = "a,b=c"
	fuzzedPassword = "pencil"
	fuzzedSalt     = "salt"
	fuzzedNonce    = "own"
)

// FuzzSASL gives each mechanism any two tokens. Only the password authenticates, and only its user.
func FuzzSASL(f *testing.F) {
	for _, seed := range [][2]string{
		{"\x00a,b=c\x00pencil", ""},
		{"a,b=c\x00a,b=c\x00pencil", ""},
		{"admin\x00a,b=c\x00pencil", ""},
		{"\x00a,b=c\x00pen", "\x00a,b=c\x00pencil"},
		{framed("\x00a,b=c\x00pencil"), "the first request"},
		{"n,,n=a=2Cb=3Dc,r=abc", "c=biws,r=abcown"},
		{"y,a=a=2Cb=3Dc,n=a=2Cb=3Dc,r=abc,x=1", "c=eSxhPWE9MkNiPTNEYyw=,r=abcabcown,x=1"},
		{"n,,n=a=2Cb=3Dc,r=abc", "c=biws,r=abcown,p=" + base64.StdEncoding.EncodeToString(make([]byte, 32))},
		{"n,,n=nobody,r=abc", "c=biws,r=abcown"},
	} {
		f.Add(seed[0], seed[1])
	}
	server := &Server{decoy: "decoy", cfg: Config{
		Password: func(_ context.Context, user, password string) (bool, error) {
			return user == fuzzedUser && password == fuzzedPassword, nil
		},
		Credential: func(_ context.Context, user string, mechanism Mechanism) (*Credential, error) {
			if user != fuzzedUser {
				return nil, nil
			}
			return mechanism.derive(fuzzedPassword, []byte(fuzzedSalt), 1)
		},
	}}
	f.Fuzz(func(t *testing.T, first, final string) {
		checkPlain(t, server, first, final)
		checkSCRAM(t, scram{Server: server, mechanism: SCRAMSHA256, ownNonce: fuzzedNonce}, first, final)
		checkSCRAM(t, scram{Server: server, mechanism: SCRAMSHA512, ownNonce: fuzzedNonce}, first, final)
	})
}

// requireVerdict demands that an exchange has ended, either with the user or with an error.
func requireVerdict(t *testing.T, admitted bool, user string, err error) {
	t.Helper()
	if admitted {
		require.NoError(t, err)
		require.Equal(t, fuzzedUser, user)
	} else {
		require.Error(t, err)
		require.Empty(t, user)
	}
}

func checkPlain(t *testing.T, server *Server, first, final string) {
	const login = "\x00" + fuzzedUser + "\x00" + fuzzedPassword
	right := []string{login, fuzzedUser + login}
	_, user, err := server.checkPassword(t.Context(), []byte(first))
	requireVerdict(t, slices.Contains(right, first), user, err)

	for _, stream := range []string{first + final, framed(first) + framed(final)} {
		user, err := sendBare(t, server.checkPassword, stream)
		requireVerdict(t, slices.ContainsFunc(right, func(token string) bool { return strings.HasPrefix(stream, framed(token)) }), user, err)
	}
}

// checkSCRAM takes the exchange by value, so that a copy can try each ending.
func checkSCRAM(t *testing.T, s scram, first, final string) {
	bare := s
	user, err := sendBare(t, bare.step, framed(first)+framed(final))
	requireVerdict(t, false, user, err)

	challenge, user, err := s.step(t.Context(), []byte(first))
	require.Empty(t, user)
	if err != nil {
		require.Empty(t, challenge)
		return
	}
	fields := strings.Split(first, ",")
	header, nonce := fields[0]+","+fields[1]+",", strings.TrimPrefix(fields[3], "r=")+fuzzedNonce
	require.True(t, strings.HasPrefix(string(challenge), "r="+nonce+",s="))
	known := fields[2] == "n=a=2Cb=3Dc" || fields[2] == "n=a=2Cb=c"
	transcript := strings.TrimPrefix(first, header) + "," + string(challenge) + ","
	binding := "c=" + base64.StdEncoding.EncodeToString([]byte(header))
	honest := binding + ",r=" + nonce

	// end sends a final message, with the proof that a password gives for the signed one.
	end := func(sent, signed, password string) (user string, err error) {
		proof, signature := prove(t, s.mechanism, password, transcript+signed)
		ending := s
		answer, user, err := ending.step(t.Context(), []byte(sent+",p="+proof))
		if err == nil {
			require.Equal(t, "v="+signature, string(answer))
		}
		return user, err
	}
	user, err = end(honest, honest, fuzzedPassword)
	requireVerdict(t, known, user, err)
	user, err = end(final, honest, fuzzedPassword)
	requireVerdict(t, known && final == honest, user, err)
	user, err = end(final, final, "guess")
	requireVerdict(t, false, user, err)
	if user, err = end(final, final, fuzzedPassword); err == nil {
		require.True(t, known)
		require.Equal(t, fuzzedUser, user)
		require.True(t, strings.HasPrefix(final, binding+",r="))
		require.True(t, strings.HasSuffix(strings.Split(final, ",")[1], nonce))
	}
}

// prove returns the client's proof and the signature that it expects of the server, in base 64.
func prove(t *testing.T, m Mechanism, password, message string) (proof, signature string) {
	salted, err := pbkdf2.Key(m.newHash, password, []byte(fuzzedSalt), 1, m.newHash().Size())
	require.NoError(t, err)
	key := m.sign(salted, "Client Key")
	subtle.XORBytes(key, key, m.sign(m.sum(key), message))
	return base64.StdEncoding.EncodeToString(key), base64.StdEncoding.EncodeToString(m.sign(m.sign(salted, "Server Key"), message))
}

func framed(token string) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(len(token)))) + token
}

// discardingConn takes every reply, and never waits.
type discardingConn struct{ net.Conn }

func (discardingConn) Write(p []byte) (int, error)      { return len(p), nil }
func (discardingConn) SetReadDeadline(time.Time) error  { return nil }
func (discardingConn) SetWriteDeadline(time.Time) error { return nil }

// sendBare has stream follow version 0 of the handshake.
func sendBare(t *testing.T, step exchange, stream string) (user string, err error) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel() // This skips failureDelay.
	c := connection{conn: discardingConn{}, in: bufio.NewReader(strings.NewReader(stream))}
	return c.exchangeBareTokens(ctx, step)
}
