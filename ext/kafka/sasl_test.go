package kafka_test

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/ext/kafka"
)

// alice has the characters that SCRAM escapes.
const alice = "alice,a=b"

// only has a node let one caller do anything, and others nothing.
func only(name string) func(*replog.Config) {
	return func(cfg *replog.Config) {
		cfg.Authorizer = func(_ context.Context, who replog.Principal, _ replog.Operation, _ replog.Resource) bool {
			return who.Name == name
		}
	}
}

// withUsers knows alice and bob, whose password is "pencil", and fails to look up "broken".
func withUsers(t *testing.T) setup {
	credentials := map[kafka.Mechanism]*kafka.Credential{}
	for _, m := range []kafka.Mechanism{kafka.SCRAMSHA256, kafka.SCRAMSHA512} {
		var err error
		credentials[m], err = kafka.NewCredential(m, "pencil")
		require.NoError(t, err)
	}
	known := func(user string) (bool, error) {
		if user == "broken" {
			return true, errors.New("the directory is down")
		}
		return user == alice || user == "bob", nil
	}
	return setup{nodes: 1, node: only(alice), server: func(cfg *kafka.Config) {
		cfg.Password = func(_ context.Context, user, password string) (bool, error) {
			ok, err := known(user)
			return ok && password == "pencil", err
		}
		cfg.Credential = func(_ context.Context, user string, m kafka.Mechanism) (*kafka.Credential, error) {
			if ok, err := known(user); !ok || err != nil {
				return nil, err
			}
			return credentials[m], nil
		}
	}}
}

// begin shakes hands, and returns the way to trade a token for the server's.
func (c *client) begin(handshake int16, mechanism string) (trade func(string) (string, bool)) {
	c.must(&kmsg.ApiVersionsRequest{})
	c.at(handshake).must(&kmsg.SASLHandshakeRequest{Mechanism: mechanism})
	return func(token string) (string, bool) {
		if handshake == 0 {
			c.write(append(binary.BigEndian.AppendUint32(nil, uint32(len(token))), token...))
			answer, err := c.readFrame()
			return string(answer), err == nil
		}
		resp := ask(c, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(token)})
		if resp.ErrorCode != 0 {
			assert.Equal(c.t, "SASL_AUTHENTICATION_FAILED", outcome(resp))
			assert.Equal(c.t, "authentication failed: the user is unknown, or the password is wrong", *resp.ErrorMessage)
		}
		return string(resp.SASLAuthBytes), resp.ErrorCode == 0
	}
}

func (c *client) logIn(handshake int16, mechanism, user, password string) bool {
	trade := c.begin(handshake, mechanism)
	if mechanism == "PLAIN" {
		_, ok := trade("\x00" + user + "\x00" + password)
		return ok
	}
	hash := sha256.New
	if mechanism == "SCRAM-SHA-512" {
		hash = sha512.New
	}
	sign := func(key []byte, text string) []byte {
		h := hmac.New(hash, key)
		h.Write([]byte(text))
		return h.Sum(nil)
	}
	first := "n=" + strings.NewReplacer(",", "=2C", "=", "=3D").Replace(user) + ",r=mine"
	challenge, ok := trade("n,," + first)
	if !ok {
		return false
	}
	fields := strings.Split(challenge, ",")
	salt, _ := base64.StdEncoding.DecodeString(fields[1][2:])
	iterations, _ := strconv.Atoi(fields[2][2:])
	salted, err := pbkdf2.Key(hash, password, salt, iterations, hash().Size())
	require.NoError(c.t, err)
	final, proof, stored := "c=biws,"+fields[0], sign(salted, "Client Key"), hash()
	stored.Write(proof)
	transcript := first + "," + challenge + "," + final
	subtle.XORBytes(proof, proof, sign(stored.Sum(nil), transcript))
	signature, ok := trade(final + ",p=" + base64.StdEncoding.EncodeToString(proof))
	if ok {
		assert.Equal(c.t, "v="+base64.StdEncoding.EncodeToString(sign(sign(salted, "Server Key"), transcript)), signature)
	}
	return ok
}

func TestSASLAdmitsOnlyTheRightPasswordAndNamesTheCaller(t *testing.T) {
	withUsers(t).run(t, func(t *testing.T, f *fixture) {
		for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
			for handshake := range int16(2) {
				for user, want := range map[string]string{alice: "OK", "bob": "TOPIC_AUTHORIZATION_FAILED"} {
					c := f.dial(1)
					require.True(t, c.logIn(handshake, mechanism, user, "pencil"), "%s, handshake %d", mechanism, handshake)
					c.expect("ILLEGAL_SASL_STATE", &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + alice + "\x00pencil")})
					c.expect(want, metadata("orders"))
				}
				for user, password := range map[string]string{alice: "pen", "nobody": "pencil", "broken": "pencil"} {
					c := f.dial(1)
					assert.False(t, c.logIn(handshake, mechanism, user, password), "%s, handshake %d, %s", mechanism, handshake, user)
					assert.True(t, c.endsWithin(time.Second))
				}
			}
		}
		for token, want := range map[string]bool{"bob\x00bob\x00pencil": true, alice + "\x00bob\x00pencil": false, "\x00bob": false, "\x00bob\x00pencil\x00": false, "": false} {
			_, ok := f.dial(1).begin(1, "PLAIN")(token)
			assert.Equal(t, want, ok, "%q", token)
		}

		challenge := func() []string {
			text, _ := f.dial(1).begin(1, "SCRAM-SHA-256")("n,,n=nobody,r=mine")
			return strings.Split(text, ",")
		}
		one, other := challenge(), challenge()
		assert.NotEqual(t, one[0], other[0])
		assert.Equal(t, one[1:], other[1:], "an unknown user's salt is as steady as a known one's")
	})
}

func TestNothingIsServedBeforeAuthentication(t *testing.T) {
	s := withUsers(t)
	s.node = nil
	s.run(t, func(t *testing.T, f *fixture) {
		for key, row := range samples(member{group: "live"}) {
			if key == kmsg.ApiVersions || key == kmsg.SASLHandshake {
				continue
			}
			c := f.dial(1)
			c.send(row.request)
			assert.True(t, c.endsWithin(time.Second), key.Name())
			if c = f.dial(1); key != kmsg.SASLAuthenticate {
				c.begin(1, "SCRAM-SHA-256")("n,,n=bob,r=mine")
				c.send(row.request)
				assert.True(t, c.endsWithin(time.Second), "%s in mid exchange", key.Name())
			}
		}
		assert.Nil(t, f.topic("new"))

		c := f.dial(1)
		refused := ask(c, &kmsg.SASLHandshakeRequest{Mechanism: "GSSAPI"})
		assert.Equal(t, "UNSUPPORTED_SASL_MECHANISM", outcome(refused))
		assert.Equal(t, []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}, refused.SupportedMechanisms)
		assert.True(t, c.endsWithin(time.Second))

		for handshake := range int16(2) {
			c = f.dial(1)
			c.begin(handshake, "PLAIN")
			c.write(frameOf(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: make([]byte, 20<<10)}, 0)[:100])
			assert.True(t, c.endsWithin(time.Second), "a large token")
		}

		silent, admitted := f.dial(1), f.dial(1)
		require.True(t, admitted.logIn(1, "PLAIN", "bob", "pencil"))
		assert.True(t, silent.endsWithin(31*time.Second))
		pass(time.Second)
		admitted.must(metadata("orders"))
	})
}
