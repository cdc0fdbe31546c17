package transport

import (
	"bytes"
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
)

// credentials are what one handshake goes by.
type credentials struct {
	own            *tls.Certificate // nil, or with its Leaf
	cas, clientCAs []*x509.Certificate
}

// provesNode reports whether verified chains are those of a node's certificate. A chain that passes
// through a client CA is a client's, even if that CA was signed by the nodes'.
func (c credentials) provesNode(chains [][]*x509.Certificate) bool {
	return slices.ContainsFunc(chains, func(chain []*x509.Certificate) bool {
		root := len(chain) - 1
		return marked(chain[0]) && slices.ContainsFunc(c.cas, chain[root].Equal) && !slices.ContainsFunc(chain[:root], c.isClientCA)
	})
}

func (c credentials) isClientCA(cert *x509.Certificate) bool {
	return slices.ContainsFunc(c.clientCAs, func(ca *x509.Certificate) bool {
		return bytes.Equal(ca.RawSubjectPublicKeyInfo, cert.RawSubjectPublicKeyInfo)
	})
}

// checkOwnIsNode finds out what other nodes would hold against this side's certificate.
func (c credentials) checkOwnIsNode() error {
	if c.own == nil {
		return errors.New("a node needs a certificate: set CertFile and KeyFile")
	}
	if !marked(c.own.Leaf) {
		return errNotMarked(c.own.Leaf)
	}
	intermediates, err := x509.ParseCertificates(slices.Concat(c.own.Certificate[1:]...))
	// Verify is content with any one of the usages that it is given.
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if err == nil {
			_, err = c.own.Leaf.Verify(x509.VerifyOptions{Roots: pool(c.cas), Intermediates: pool(intermediates), KeyUsages: []x509.ExtKeyUsage{usage}})
		}
	}
	if err != nil {
		return fmt.Errorf("certificate %q must be signed by a CA of CAFile, for serverAuth and clientAuth: %w", c.own.Leaf.Subject, err)
	}
	return nil
}

func marked(cert *x509.Certificate) bool {
	return slices.ContainsFunc(cert.URIs, func(uri *url.URL) bool { return uri.String() == NodeURI })
}

func errNotMarked(cert *x509.Certificate) error {
	return fmt.Errorf("certificate %q is not a node's: it lacks the subject alternative name URI:%s", cert.Subject, NodeURI)
}

// pool is never nil, which would stand for the system's roots.
func pool(lists ...[]*x509.Certificate) *x509.CertPool {
	p := x509.NewCertPool()
	for _, cert := range slices.Concat(lists...) {
		p.AddCert(cert)
	}
	return p
}

// keyring keeps the last good credentials. Their three parts are renewed apart, so that a bad key
// does not keep a CA trusted that has been withdrawn.
type keyring struct {
	logger *slog.Logger

	turn    chan struct{} // full while somebody renews, and guards the rest
	current credentials
	parts   []keyringPart // CAs first, since a node's new certificate is judged by them
}

type keyringPart struct {
	name     string
	renew    func() error
	reported string // the failure that lasts
}

func newKeyring(cfg *TLSConfig) (*keyring, error) {
	k := &keyring{logger: cfg.Logger, turn: make(chan struct{}, 1)}
	k.addCAs("CAs", cfg.CAFile, cfg.CAs, &k.current.cas)
	k.addCAs("client CAs", cfg.ClientCAFile, cfg.ClientCAs, &k.current.clientCAs)
	load := cfg.Certificate
	if cfg.CertFile != "" {
		load = fromFiles(parsePair, cfg.CertFile, cfg.KeyFile)
	}
	if load != nil {
		k.parts = append(k.parts, keyringPart{name: "certificate", renew: func() error { return k.renewOwn(load) }})
	}
	for _, part := range k.parts {
		if err := part.renew(); err != nil {
			return nil, fmt.Errorf("%s: %w", part.name, err)
		}
	}
	return k, nil
}

func (k *keyring) addCAs(name, file string, load func() ([]*x509.Certificate, error), into *[]*x509.Certificate) {
	if file != "" {
		load = fromFiles(func(contents [][]byte) ([]*x509.Certificate, error) { return parseCertificates(contents[0]) }, file)
	}
	if load == nil {
		return
	}
	k.parts = append(k.parts, keyringPart{name: name, renew: func() error {
		cas, err := load()
		if err == nil && (len(cas) == 0 || slices.Contains(cas, nil)) {
			err = errors.New("the callback returned no certificate, or a nil one")
		}
		if err == nil {
			*into = cas
		}
		return err
	}})
}

// renewOwn holds back a certificate that peers would refuse. It is tried again each time, since the
// CAs or the clock may catch up with it.
func (k *keyring) renewOwn(load func() (*tls.Certificate, error)) (err error) {
	next, old := k.current, k.current.own
	if next.own, err = load(); err != nil {
		return err
	}
	if next.own == nil || len(next.own.Certificate) == 0 || next.own.PrivateKey == nil {
		return errors.New("the callback returned no certificate, or no key")
	}
	if old != nil && slices.EqualFunc(old.Certificate, next.own.Certificate, bytes.Equal) {
		return checkDates(old.Leaf)
	}
	if next.own, err = withLeaf(*next.own); err == nil {
		err = checkDates(next.own.Leaf)
	}
	if err == nil && old != nil && marked(old.Leaf) {
		err = next.checkOwnIsNode()
	}
	if err == nil {
		k.current = next
	}
	return err
}

// withLeaf parses the certificate, and checks that the key is its own.
func withLeaf(pair tls.Certificate) (_ *tls.Certificate, err error) {
	if pair.Leaf, err = x509.ParseCertificate(pair.Certificate[0]); err != nil {
		return nil, err
	}
	key, signs := pair.PrivateKey.(crypto.Signer)
	public, compares := pair.Leaf.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
	if !signs || !compares || !public.Equal(key.Public()) {
		return nil, fmt.Errorf("the private key does not match %q", pair.Leaf.Subject)
	}
	return &pair, nil
}

func checkDates(cert *x509.Certificate) error {
	switch now := time.Now(); {
	case now.After(cert.NotAfter):
		return fmt.Errorf("%q expired at %s", cert.Subject, cert.NotAfter.Format(time.RFC3339))
	case now.Before(cert.NotBefore):
		return fmt.Errorf("%q is not valid before %s", cert.Subject, cert.NotBefore.Format(time.RFC3339))
	}
	return nil
}

// fetch renews what it can. It fails only if ctx ends.
func (k *keyring) fetch(ctx context.Context) (credentials, error) {
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	case <-ctx.Done():
		return credentials{}, ctx.Err()
	}
	for i := range k.parts {
		part := &k.parts[i]
		if err := part.renew(); err == nil {
			part.reported = ""
		} else if err.Error() != part.reported {
			part.reported = err.Error()
			k.logger.Warn("cannot renew the TLS "+part.name+"; going on with what was last good", "error", err)
		}
	}
	return k.current, nil
}

// fromFiles returns a function that reads the files, and parses them if they have changed. It goes
// by their contents, since times and sizes miss a quick rewrite.
func fromFiles[T any](parse func(contents [][]byte) (T, error), names ...string) func() (T, error) {
	var parsed [][]byte
	var value T
	var failure error
	return func() (none T, err error) {
		contents := make([][]byte, len(names))
		for i, name := range names {
			if contents[i], err = os.ReadFile(name); err != nil {
				return none, err
			}
			contents[i] = bytes.TrimPrefix(contents[i], []byte("\uFEFF"))
		}
		if !slices.EqualFunc(contents, parsed, bytes.Equal) {
			parsed = contents
			if value, failure = parse(contents); failure != nil {
				failure = fmt.Errorf("%s: %w", strings.Join(names, " and "), failure)
			}
		}
		return value, failure
	}
}

func parsePair(contents [][]byte) (*tls.Certificate, error) {
	if _, err := parseCertificates(contents[0]); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(contents[0], contents[1])
	return &pair, err
}

// parseCertificates refuses a block that is damaged or cut short, which pem.Decode would skip.
func parseCertificates(data []byte) (certs []*x509.Certificate, err error) {
	unread := bytes.Count(data, []byte("-----BEGIN"))
	block, rest := pem.Decode(data)
	for ; block != nil; block, rest = pem.Decode(rest) {
		if unread--; block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		certs = append(certs, cert)
	}
	switch {
	case unread > 0 || bytes.HasPrefix(bytes.TrimSpace(rest), []byte("-")):
		return nil, errors.New("a PEM block is damaged or half written")
	case len(certs) == 0:
		return nil, errors.New("there is no PEM certificate")
	}
	return certs, nil
}
