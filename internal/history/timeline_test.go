package history_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/history"
)

func TestRepeatsShareALineUntilTheNextNote(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		timeline := history.NewTimeline()
		timeline.Count("p", "written")
		time.Sleep(1500 * time.Millisecond)
		timeline.Count("p", "written")
		timeline.Notef("node2", "power %s", "off\nagain")
		timeline.Count("p", "written")
		require.Equal(t, "+0.000s  p  written (2 times, until +1.500s)\n+1.500s  node2  power off; again\n+1.500s  p  written\n", timeline.String())
	})
}

func TestALongTimelineKeepsBothEnds(t *testing.T) {
	timeline := history.NewTimeline()
	for i := range 10_000 {
		timeline.Notef("a", "line %d", i)
	}
	text := timeline.String()
	require.Equal(t, 8001, strings.Count(text, "\n"))
	for _, want := range []string{"line 0\n", "line 999\n(2000 lines left out)\n", "line 3000\n", "line 9999\n"} {
		require.Contains(t, text, want)
	}
}
