// Package wiretest makes encoded messages for tests, above all the seeds of fuzz targets.
package wiretest

import (
	"testing"

	"github.com/replog/replog/internal/wire"
)

// Encode returns v as package wire encodes it, or fails the test.
func Encode[T any](tb testing.TB, v T) []byte {
	tb.Helper()
	data, err := wire.Append(wire.NewCodec(), nil, &v)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}
