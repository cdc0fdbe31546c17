// Package testca makes certificates for tests. It knows nothing of what they are used for.
package testca

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"testing"
	"time"
)

// Lifetime is how long a CA's certificates last. The CA itself lasts longer.
const Lifetime = 24 * time.Hour

// Cert is a certificate with its key.
type Cert struct {
	tls.Certificate
	t testing.TB
}

// New returns a root CA.
func New(t testing.TB, name string) *Cert { return (&Cert{t: t}).Intermediate(name) }

// Intermediate returns a CA that c has signed.
func (c *Cert) Intermediate(name string) *Cert {
	return c.Issue(name, func(ca *x509.Certificate) {
		ca.IsCA, ca.BasicConstraintsValid, ca.KeyUsage, ca.ExtKeyUsage = true, true, x509.KeyUsageCertSign, nil
		ca.DNSNames, ca.IPAddresses, ca.NotAfter = nil, nil, ca.NotAfter.Add(100*Lifetime)
	})
}

// Node returns a node's certificate.
func (c *Cert) Node(name string, edits ...func(*x509.Certificate)) *Cert {
	mark := func(cert *x509.Certificate) { cert.URIs = []*url.URL{{Scheme: "replog", Host: "node"}} }
	return c.Issue(name, append(edits, mark)...)
}

// Issue returns a certificate for the host name and for 127.0.0.1, as server and as client.
func (c *Cert) Issue(name string, edits ...func(*x509.Certificate)) *Cert {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(Lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, edit := range edits {
		edit(template)
	}
	public, key, err := ed25519.GenerateKey(nil)
	c.must(err)
	parent, signer := c.Leaf, c.PrivateKey
	if parent == nil {
		parent, signer = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, public, signer)
	c.must(err)
	leaf, err := x509.ParseCertificate(der)
	c.must(err)
	chain := [][]byte{der}
	if parent != template && parent.Issuer.CommonName != parent.Subject.CommonName { // roots are not sent
		chain = append(chain, c.Certificate.Certificate...)
	}
	return &Cert{tls.Certificate{Certificate: chain, PrivateKey: key, Leaf: leaf}, c.t}
}

// Get suits transport.TLSConfig.Certificate.
func (c *Cert) Get() (*tls.Certificate, error) { return &c.Certificate, nil }

// Bundle suits transport.TLSConfig.CAs.
func (c *Cert) Bundle() ([]*x509.Certificate, error) { return []*x509.Certificate{c.Leaf}, nil }

// PEM returns the certificate and its intermediates.
func (c *Cert) PEM() (text []byte) {
	for _, der := range c.Certificate.Certificate {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return text
}

// KeyPEM returns the key.
func (c *Cert) KeyPEM() []byte {
	der, err := x509.MarshalPKCS8PrivateKey(c.PrivateKey)
	c.must(err)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}

func (c *Cert) must(err error) {
	if err != nil {
		c.t.Fatalf("making a certificate: %v", err)
	}
}
