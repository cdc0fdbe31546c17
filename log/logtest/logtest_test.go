package logtest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/log"
	"github.com/replog/replog/log/logtest"
)

func TestDiskConforms(t *testing.T) {
	logtest.TestStorage(t, func(t *testing.T) (log.Storage, string) { return log.Disk(), t.TempDir() })
}

func TestMemStorageConforms(t *testing.T) {
	for name, dir := range map[string]string{"root": "/", "dot": ".", "absolute": "/data", "relative": "data"} {
		t.Run(name, func(t *testing.T) {
			logtest.TestStorage(t, func(t *testing.T) (log.Storage, string) {
				m := log.NewMemStorage()
				if len(dir) > 1 {
					require.NoError(t, m.Mkdir(dir))
				}
				return m, dir
			})
		})
	}
}
