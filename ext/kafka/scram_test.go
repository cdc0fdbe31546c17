package kafka

import (
	"context"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
)

func TestSCRAMFollowsTheExampleOfRFC7677(t *testing.T) {
	const (
		ownNonce  = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
		first     = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO"
		challenge = "r=rOprNGfwEbeRWgbNEkqO" + ownNonce + ",s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096"
		final     = "c=biws,r=rOprNGfwEbeRWgbNEkqO" + ownNonce + ",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="
		signature = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="
	)
	salt, err := base64.StdEncoding.DecodeString("W22ZaJ0SNY7soEsUEjb6gQ==")
	require.NoError(t, err)
	credential, err := SCRAMSHA256.derive("pencil", salt, 4096)
	require.NoError(t, err)
	server := &Server{cfg: Config{Credential: func(context.Context, string, Mechanism) (*Credential, error) { return credential, nil }}}
	talk := func(nonce string, tokens ...string) (said []string, user string, err error) {
		s := &scram{Server: server, mechanism: SCRAMSHA256, ownNonce: nonce}
		for _, token := range tokens {
			var answer []byte
			if answer, user, err = s.step(t.Context(), []byte(token)); err != nil {
				break
			}
			said = append(said, string(answer))
		}
		return said, user, err
	}

	said, user, err := talk(ownNonce, first, final)
	require.NoError(t, err)
	assert.Equal(t, []string{challenge, signature}, said)
	assert.Equal(t, "user", user)

	_, _, err = talk("another", first, final)
	require.Error(t, err, "a replay")
	for why, tokens := range map[string][]string{
		"empty":           {""},
		"channel binding": {"p=tls-unique,,n=user,r=a"},
		"as another":      {"n,a=admin,n=user,r=a"},
		"no user":         {"n,,n=,r=a"},
		"no nonce":        {"n,,n=user,r="},
		"another binding": {"y" + first[1:], final},
		"no proof":        {first, strings.Split(final, ",p=")[0]},
		"short proof":     {first, final[:len(final)-4]},
		"wrong proof":     {first, strings.Replace(final, "dHzb", "dHzc", 1)},
	} {
		_, user, err := talk(ownNonce, tokens...)
		assert.Error(t, err, why)
		assert.Empty(t, user, why)
	}
}

func TestCredentialNeedsAMechanismAndAPassword(t *testing.T) {
	_, err := NewCredential("PLAIN", "pencil")
	require.ErrorIs(t, err, replog.ErrInvalidConfig)
	_, err = NewCredential(SCRAMSHA256, "")
	require.ErrorIs(t, err, replog.ErrInvalidConfig)
}
