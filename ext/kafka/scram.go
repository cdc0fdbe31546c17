package kafka

import (
	"context"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
)

var errMalformedSCRAM = errors.New("malformed SCRAM message")

// scram is the server's side of one exchange of RFC 5802, without channel binding:
//
//	client: n,[a=identity],n=user,r=nonce
//	server: r=longer nonce,s=salt,i=iterations
//	client: c=the first message up to the user, in base 64,r=longer nonce,p=proof
//	server: v=signature
type scram struct {
	*Server
	mechanism Mechanism
	ownNonce  string // the server's part

	user, binding, nonce string
	credential           *Credential // nil for an unknown user, who is not told so any sooner
	transcript           string      // empty until the first message has been answered
}

func (s *scram) step(ctx context.Context, token []byte) (answer []byte, user string, err error) {
	if s.transcript == "" {
		answer, err = s.challenge(ctx, string(token))
		return answer, "", err
	}
	if answer, err = s.verify(string(token)); err != nil {
		return nil, "", fmt.Errorf("user %.256q: %w", s.user, err)
	}
	return answer, s.user, nil
}

func (s *scram) challenge(ctx context.Context, first string) (_ []byte, err error) {
	fields := strings.SplitN(first, ",", 5)
	if len(fields) < 4 || fields[0] != "n" && fields[0] != "y" {
		return nil, errMalformedSCRAM
	}
	name, named := strings.CutPrefix(fields[2], "n=")
	nonce, hasNonce := strings.CutPrefix(fields[3], "r=")
	if !named || !hasNonce || name == "" || nonce == "" {
		return nil, errMalformedSCRAM
	}
	s.user = strings.NewReplacer("=2C", ",", "=3D", "=").Replace(name)
	if fields[1] != "" && fields[1] != "a="+name {
		return nil, fmt.Errorf("user %.256q may not act as another", s.user)
	}
	if s.credential, err = s.cfg.Credential(ctx, s.user, s.mechanism); err != nil {
		return nil, fmt.Errorf("user %.256q: %w", s.user, err)
	}
	salt, iterations := s.mechanism.sign([]byte(s.decoy), s.user)[:saltBytes], scramIterations
	if s.credential != nil {
		salt, iterations = s.credential.Salt, s.credential.Iterations
	}
	s.binding, s.nonce = fields[0]+","+fields[1]+",", nonce+s.ownNonce
	challenge := fmt.Sprintf("r=%s,s=%s,i=%d", s.nonce, base64.StdEncoding.EncodeToString(salt), iterations)
	s.transcript = first[len(s.binding):] + "," + challenge + ","
	return []byte(challenge), nil
}

func (s *scram) verify(final string) ([]byte, error) {
	signed, encodedProof, _ := strings.Cut(final, ",p=")
	proof, err := base64.StdEncoding.DecodeString(encodedProof)
	fields := strings.SplitN(signed, ",", 3)
	// librdkafka before 2.6.1 puts its own part of the nonce in front once more.
	if err != nil || len(fields) < 2 || fields[0] != "c="+base64.StdEncoding.EncodeToString([]byte(s.binding)) ||
		!strings.HasPrefix(fields[1], "r=") || !strings.HasSuffix(fields[1], s.nonce) || len(proof) != s.mechanism.newHash().Size() {
		return nil, errMalformedSCRAM
	}
	if s.credential == nil {
		return nil, errCredentials
	}
	clientKey := s.mechanism.sign(s.credential.StoredKey, s.transcript+signed)
	subtle.XORBytes(clientKey, clientKey, proof)
	if subtle.ConstantTimeCompare(s.mechanism.sum(clientKey), s.credential.StoredKey) != 1 {
		return nil, errCredentials
	}
	return base64.StdEncoding.AppendEncode([]byte("v="), s.mechanism.sign(s.credential.ServerKey, s.transcript+signed)), nil
}
