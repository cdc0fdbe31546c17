package transport

import (
	"bytes"
	"encoding/pem"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/testca"
)

// A file is taken whole or refused: no certificate in it is passed over, and none may be half written.
func FuzzParseCertificates(f *testing.F) {
	ca := testca.New(f, "root")
	node := ca.Intermediate("intermediate").Node("node")
	root := ca.PEM()
	f.Add(root)
	f.Add(slices.Concat([]byte("a comment\n"), node.PEM(), node.KeyPEM()))
	f.Add(bytes.ReplaceAll(root, []byte("\n"), []byte("\r\n")))
	f.Add(slices.Concat(root[:len(root)/2], []byte("\n"), root))
	f.Fuzz(func(t *testing.T, data []byte) {
		certs, err := parseCertificates(data)
		if err != nil {
			require.Empty(t, certs)
			return
		}
		require.NotEmpty(t, certs)
		require.GreaterOrEqual(t, len(certs), bytes.Count(data, []byte("-----BEGIN CERTIFICATE-----\n")))

		var written []byte
		for _, cert := range certs {
			written = append(written, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
		}
		again, err := parseCertificates(written)
		require.NoError(t, err)
		require.Equal(t, certs, again)

		_, err = parseCertificates(slices.Concat(data, []byte("\n"), root[:len(root)/2]))
		require.Error(t, err, "a further block is half written")
	})
}
