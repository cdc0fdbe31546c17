package kafka

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	plainMechanism = "PLAIN"
	// failureDelay slows down the guessing of passwords.
	failureDelay = 100 * time.Millisecond
)

var errCredentials = errors.New("the user is unknown, or the password is wrong")

// exchange takes a client's next token, and returns the answer. With the last it names the user.
type exchange func(ctx context.Context, token []byte) (answer []byte, user string, err error)

func (c Config) mechanisms() (names []string) {
	if c.Password != nil {
		names = append(names, plainMechanism)
	}
	if c.Credential != nil {
		names = append(names, string(SCRAMSHA256), string(SCRAMSHA512))
	}
	return names
}

// authenticate serves nothing but ApiVersions and SASL until the client has proved who it is.
func (c *connection) authenticate(ctx context.Context) error {
	var step exchange
	for user := ""; user == ""; {
		p, err := c.nextRequest(ctx, nil)
		if err != nil {
			return err
		}
		if expected := p.key == kmsg.ApiVersions || p.key == kmsg.SASLHandshake && step == nil || p.key == kmsg.SASLAuthenticate && step != nil; !expected {
			return fmt.Errorf("%v comes before authentication", p)
		} else if p.size > maxGreetingBytes {
			return fmt.Errorf("%v has %d bytes, and the limit before authentication is %d", p, p.size, maxGreetingBytes)
		}
		call, err := c.readCall(ctx, p)
		if err != nil {
			return err
		}
		switch req := call.request.(type) {
		case *kmsg.SASLHandshakeRequest:
			if step, err = call.handshake(req); err == nil && req.Version == 0 {
				user, err = c.exchangeBareTokens(ctx, step)
			}
		case *kmsg.SASLAuthenticateRequest:
			user, err = call.exchangeToken(req, step)
		default:
			err = call.answer()
		}
		if call.release(); err != nil {
			return err
		}
		if user != "" {
			c.who.Name = user
		}
	}
	return nil
}

func (c *call) handshake(req *kmsg.SASLHandshakeRequest) (exchange, error) {
	resp := &kmsg.SASLHandshakeResponse{Version: req.Version, SupportedMechanisms: c.cfg.mechanisms()}
	if !slices.Contains(resp.SupportedMechanisms, req.Mechanism) {
		resp.ErrorCode = unsupportedSASLMechanism
		_ = c.reply(resp)
		return nil, fmt.Errorf("SASL mechanism %.32q is not offered", req.Mechanism)
	}
	if req.Mechanism == plainMechanism {
		return c.checkPassword, c.reply(resp)
	}
	return (&scram{Server: c.Server, mechanism: Mechanism(req.Mechanism), ownNonce: rand.Text()}).step, c.reply(resp)
}

func (c *call) exchangeToken(req *kmsg.SASLAuthenticateRequest, step exchange) (user string, err error) {
	resp := &kmsg.SASLAuthenticateResponse{Version: req.Version}
	if resp.SASLAuthBytes, user, err = step(c.ctx, req.SASLAuthBytes); err == nil {
		return user, c.reply(resp)
	}
	pause(c.ctx, failureDelay)
	resp.ErrorCode, resp.ErrorMessage = explain(refuse(saslAuthenticationFailed, "authentication failed: %w", errCredentials))
	_ = c.reply(resp)
	return "", fmt.Errorf("authentication failed: %w", err)
}

// exchangeBareTokens is for version 0 of the handshake, after which a frame is just a token.
func (c *connection) exchangeBareTokens(ctx context.Context, step exchange) (user string, err error) {
	for user == "" {
		b, err := c.peek(ctx, sizeBytes)
		if err != nil {
			return "", err
		}
		size := binary.BigEndian.Uint32(b)
		if size > maxGreetingBytes {
			return "", fmt.Errorf("a SASL token has %d bytes, the limit is %d", size, maxGreetingBytes)
		}
		token := make([]byte, size)
		if err := c.readFrame(ctx, token); err != nil {
			return "", err
		}
		if token, user, err = step(ctx, token); err != nil {
			pause(ctx, failureDelay)
			return "", fmt.Errorf("authentication failed: %w", err)
		}
		if err := c.write(ctx, append(binary.BigEndian.AppendUint32(nil, uint32(len(token))), token...)); err != nil {
			return "", err
		}
	}
	return user, nil
}

// checkPassword is the exchange of RFC 4616, whose one token is: identity, NUL, user, NUL, password.
func (s *Server) checkPassword(ctx context.Context, token []byte) (answer []byte, user string, err error) {
	fields := strings.SplitN(string(token), "\x00", 4)
	if len(fields) != 3 || fields[1] == "" || fields[2] == "" {
		return nil, "", errors.New("malformed PLAIN token")
	}
	identity, user, password := fields[0], fields[1], fields[2]
	if identity != "" && identity != user {
		return nil, "", fmt.Errorf("user %.256q may not act as %.256q", user, identity)
	}
	right, err := s.cfg.Password(ctx, user, password)
	if err == nil && !right {
		err = errCredentials
	}
	if err != nil {
		return nil, "", fmt.Errorf("user %.256q: %w", user, err)
	}
	return nil, user, nil
}

// lateHandshake answers a client that is served already, with or without SASL.
func (c *call) lateHandshake(_ *kmsg.SASLHandshakeRequest, resp *kmsg.SASLHandshakeResponse) {
	resp.ErrorCode, resp.SupportedMechanisms = illegalSASLState, c.cfg.mechanisms()
}

func (c *call) lateAuthenticate(_ *kmsg.SASLAuthenticateRequest, resp *kmsg.SASLAuthenticateResponse) {
	resp.ErrorCode, resp.ErrorMessage = explain(refuse(illegalSASLState, "this connection needs no further authentication"))
}
