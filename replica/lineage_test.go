package replica

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/log"
)

func TestStampThatMayNotBeDurableIsNotReported(t *testing.T) {
	disk := log.NewMemStorage()
	m, err := openOn(t, disk, 1, "one", "two")
	require.NoError(t, err)
	require.NoError(t, m.Bind("red"))
	require.NoError(t, m.Close())

	disk.Intercept(func(op log.Op, name string) error {
		if op == log.OpSyncDir && name == "two" {
			return errors.New("input/output error")
		}
		return nil
	})
	m, err = openOn(t, disk, 1, "one", "two")
	require.NoError(t, err)
	report, _ := m.Report()
	require.Len(t, report.Stamps, 1)
	require.Contains(t, report.Stamps, m.dirs[0].id)
	require.True(t, report.Unopened, "the controller must keep the stamp that it knows")
}
