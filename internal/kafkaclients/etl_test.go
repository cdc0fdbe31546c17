package kafkaclients_test

import (
	"flag"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var etl = flag.Bool("etl", false, "run franz-go's own TestGroupETL, with $KGO_TEST_RECORDS records (default 500,000)")

func TestFranzGosOwnGroupETL(t *testing.T) {
	if !*etl {
		t.Skip("it is heavy, and runs only with -etl")
	}
	cmd := exec.CommandContext(t.Context(), "go", "test", "github.com/twmb/franz-go/pkg/kgo", "-run", "^TestGroupETL$", "-count=1", "-v", "-timeout=15m")
	cmd.Env = append([]string{"KGO_LOG_LEVEL=none"}, os.Environ()...)
	cmd.Env = append(cmd.Env, "KGO_SEEDS="+strings.Join(startDiskCluster(t).kafkaAddrs, ","))
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	require.NoError(t, err)
	require.Contains(t, string(out), "--- PASS: TestGroupETL/cooperative-sticky ")
}
